// Each thread's activity over time, and the choice of a range in it.

const LANE_HEIGHT = 20;
// A slice holds a few samples, so that its height is a load and not noise, within these widths.
const SAMPLES_IN_SLICE = 8;
const SLICE_WIDTHS = [2, 6];
const LANE_SCALES = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5];
// Room for the longest time on the axis.
const AXIS_SPACING = 80;
// A shorter drag is a click that slipped.
const MIN_DRAG = 3;
// An arrow key moves by this share of the profile.
const KEY_STEP = 1 / 50;

class Activity {
  #plot = byId("plot");
  #canvas = byId("lanes");
  #profile;
  #lanes;
  #onRange;
  #width = 0;
  #sliceWidth = 0;
  #shares = [];
  // The share of a thread's time that fills a lane: less than all if no thread was that busy.
  #fullShare = 1;
  #chosen = new Set();
  #range = null;

  constructor(profile, { onRange, onThread }) {
    this.#profile = profile;
    this.#onRange = onRange;
    this.#lanes = lanesOf(profile);
    for (const lane of this.#lanes) {
      lane.button = element("button", "", lane.label);
      lane.button.title = `${lane.label}: ${duration(timeOf(lane.tracks))}`;
      lane.button.disabled = lane.key === null;
      // The thread picker does the same, without a hundred tab stops.
      lane.button.tabIndex = -1;
      lane.button.addEventListener("click", () => onThread(lane.key));
      byId("lane-names").append(lane.button);
    }
    this.#plot.addEventListener("pointerdown", (event) => event.button || this.#drag(event));
    this.#plot.addEventListener("keydown", (event) => this.#nudge(event));
    byId("whole-time").addEventListener("click", () => onRange(null));
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
    byId("activity").hidden = false;
  }

  show(tracks, range) {
    this.#chosen = new Set(tracks);
    this.#range = range;
    this.#mark(range);
    this.#draw();
    const lane = this.#lanes.find((each) => this.#isChosen(each));
    if (tracks !== this.#profile.tracks) lane?.button.scrollIntoView({ block: "nearest" });
  }

  #isChosen(lane) {
    return lane.tracks.some((track) => this.#chosen.has(track));
  }

  #drag(down) {
    const { left, width } = this.#plot.getBoundingClientRect();
    const timeAt = ({ clientX }) => clamp((clientX - left) / width, 0, 1) * this.#profile.endNs;
    const rangeTo = (event) => (Math.abs(event.clientX - down.clientX) < MIN_DRAG
      ? null
      : [timeAt(down), timeAt(event)].sort((a, b) => a - b));
    const dragging = new AbortController();
    const on = (type, act) => this.#plot.addEventListener(type, act, { signal: dragging.signal });
    this.#plot.setPointerCapture(down.pointerId);
    on("pointermove", (event) => this.#mark(rangeTo(event)));
    on("pointerup", (event) => this.#onRange(rangeTo(event)));
    on("lostpointercapture", () => {
      dragging.abort();
      this.#mark(this.#range);
    });
  }

  #nudge(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey) return;
    event.preventDefault();
    const { endNs } = this.#profile;
    const step = KEY_STEP * endNs;
    if (!this.#range) return this.#onRange([0, 5 * step]);
    const [from, to] = this.#range;
    const shift = clamp(direction * step, -from, endNs - to);
    const moved = [from + shift, to + shift];
    const resized = [from, clamp(to + direction * step, from + step, endNs)];
    this.#onRange(event.shiftKey ? resized : moved, true);
  }

  #mark(range) {
    const { endNs } = this.#profile;
    const [from, to] = range ?? [0, endNs];
    const window = byId("window");
    window.hidden = byId("whole-time").hidden = !range;
    window.style.left = `${(100 * from) / endNs}%`;
    window.style.width = `${(100 * (to - from)) / endNs}%`;
    const seconds = (ns) => `${(ns / 1e9).toFixed(to - from < 1e9 ? 3 : 2)} s`;
    byId("range").textContent = range
      ? `${seconds(from)} to ${seconds(to)} (${duration(to - from)})`
      : "Drag to choose a range";
  }

  #draw() {
    const width = this.#plot.clientWidth;
    if (!width) return;
    if (width !== this.#width) {
      this.#width = width;
      const { periodNs, endNs } = this.#profile;
      const wanted = Math.ceil((width * SAMPLES_IN_SLICE * periodNs) / endNs);
      this.#sliceWidth = clamp(wanted, ...SLICE_WIDTHS);
      this.#shares = sliceLanes(this.#profile, this.#lanes, width / this.#sliceWidth);
      const peak = Math.max(...this.#shares.map((lane) => lane.peak));
      this.#fullShare = LANE_SCALES.find((share) => share >= peak) ?? 1;
      byId("lane-scale").textContent = `full lane: ${100 * this.#fullShare}% of the time`;
      this.#drawAxis();
    }
    sizeCanvas(this.#canvas, width, this.#lanes.length * LANE_HEIGHT);
    const pen = this.#canvas.getContext("2d");
    this.#lanes.forEach((lane, at) => {
      const chosen = this.#isChosen(lane);
      lane.button.classList.toggle("faded", !chosen);
      pen.globalAlpha = chosen ? 1 : 0.25;
      this.#drawLane(pen, this.#shares[at], (at + 1) * LANE_HEIGHT - 1, lane);
    });
  }

  #drawLane(pen, { layers, totals, peak }, bottom, { tracks }) {
    // Only a crowd can exceed one thread's time. In one thread, an excess is sampling noise.
    const isCrowd = tracks.length > 1 || tracks[0].tid === null;
    const full = isCrowd ? Math.max(this.#fullShare, peak) : this.#fullShare;
    const stacked = new Float32Array(totals.length);
    for (const [paint, shares] of layers) {
      pen.fillStyle = markOf(paint);
      shares.forEach((share, at) => {
        if (!share) return;
        const height = (share / Math.max(full, totals[at])) * (LANE_HEIGHT - 3);
        stacked[at] += height;
        pen.fillRect(at * this.#sliceWidth, bottom - stacked[at], this.#sliceWidth, height);
      });
    }
  }

  #drawAxis() {
    const { endNs } = this.#profile;
    const times = axisTimes(endNs, (endNs * AXIS_SPACING) / this.#width);
    const fits = (ns) => (1 - ns / endNs) * this.#width > AXIS_SPACING / 2;
    byId("axis").replaceChildren(...times.filter(fits).map((ns) => {
      const label = element("span", "", `${Number((ns / 1e9).toPrecision(6))} s`);
      label.style.left = `${(100 * ns) / endNs}%`;
      return label;
    }));
  }
}
