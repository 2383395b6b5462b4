// The choice of a range of time in a plot, by pointer or by keys. A range is [from, to] in ns.

// A shorter drag is a click that slipped.
const MIN_DRAG = 3;
// An arrow key moves by this share of the plot.
const KEY_STEP = 1 / 50;
const FIRST_KEY_STEPS = 5;

class RangePicker {
  #plot;
  #window = element("div", "window");
  #options;
  #range = null;

  // `snap` widens a range to what can be shown, and no step is shorter than `leastNs`. `onMark`
  // hears of each range that is drawn, even in the middle of a drag.
  constructor(plot, { endNs, leastNs = 0, snap, onMark, onDrag, onKey }) {
    this.#plot = plot;
    this.#options = { endNs, leastNs, snap, onMark, onDrag, onKey };
    this.#window.hidden = true;
    plot.append(this.#window);
    plot.addEventListener("pointerdown", (event) => event.button || this.#drag(event));
    plot.addEventListener("keydown", (event) => this.#nudge(event));
  }

  get range() {
    return this.#range;
  }

  show(range) {
    this.#range = range;
    this.#mark(range);
  }

  #mark(range) {
    const { endNs, snap, onMark } = this.#options;
    const snapped = range && snap(range);
    this.#window.hidden = !range;
    if (snapped) placeOver(this.#window, snapped, endNs);
    onMark(snapped);
  }

  #drag(down) {
    const { left, width } = this.#plot.getBoundingClientRect();
    const timeAt = ({ clientX }) => clamp((clientX - left) / width, 0, 1) * this.#options.endNs;
    const rangeTo = (event) => (Math.abs(event.clientX - down.clientX) < MIN_DRAG
      ? null
      : [timeAt(down), timeAt(event)].sort((a, b) => a - b));
    const dragging = new AbortController();
    const on = (type, act) => this.#plot.addEventListener(type, act, { signal: dragging.signal });
    this.#plot.setPointerCapture(down.pointerId);
    on("pointermove", (event) => this.#mark(rangeTo(event)));
    on("pointerup", (event) => this.#options.onDrag(rangeTo(event)));
    on("lostpointercapture", () => {
      dragging.abort();
      this.#mark(this.#range);
    });
  }

  // The first range is at the end from which the key leads away.
  #nudge(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey) return;
    event.preventDefault();
    const { endNs, leastNs, onKey } = this.#options;
    const step = Math.max(KEY_STEP * endNs, leastNs);
    if (!this.#range) {
      const length = Math.max(FIRST_KEY_STEPS * KEY_STEP * endNs, step);
      return onKey(direction > 0 ? [0, length] : [endNs - length, endNs]);
    }
    const [from, to] = this.#range;
    const shift = clamp(direction * step, -from, endNs - to);
    const moved = [from + shift, to + shift];
    const resized = [from, clamp(to + direction * step, from + step, endNs)];
    onKey(event.shiftKey ? resized : moved);
  }
}

function placeOver(box, [from, to], endNs) {
  box.style.left = `${(100 * from) / endNs}%`;
  box.style.width = `${(100 * (to - from)) / endNs}%`;
}
