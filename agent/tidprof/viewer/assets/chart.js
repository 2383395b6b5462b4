// One target's CPU over time: a tall lane for all its threads, and a lane for each busy name.

const TOP_LANES = 3;
// A burst's peak is drawn paler than the mean, which a long slice would flatten.
const PEAK_OPACITY = 0.6;

class Chart {
  #data;
  #lanes;
  #plot = element("div", "plot", element("canvas"));
  #axis = element("div", "axis");
  #first = element("div", "first");
  #picker;

  // Each lane has the `mean` and the `peak` of each slice, in cores. `onPeriod` gets milliseconds.
  constructor(data, name, lanes, { onMark, onPeriod }) {
    this.#data = data;
    this.#lanes = lanes;
    const names = element("div", "lane-names", ...lanes.map(({ label, link, seconds }) => {
      const made = element(link ? "a" : "div", "", ...laneLabel(label));
      made.title = `${label}: ${duration(seconds * 1e9)} of CPU`;
      if (link) made.href = link;
      return made;
    }));
    byId(`chart-${name}`).append(this.#axis, names, this.#plot);
    this.#first.hidden = true;
    this.#plot.append(this.#first);
    Object.assign(this.#plot, { tabIndex: 0, role: "group" });
    this.#plot.ariaLabel = `CPU of ${name}. Arrows move a period, Shift resizes it, and Enter takes it.`;
    const take = (range) => {
      this.#picker.show(range);
      if (range) onPeriod(this.#period(this.#snap(range)));
    };
    this.#picker = new RangePicker(this.#plot, {
      endNs: this.#endNs,
      leastNs: data.sliceMs * 1e6,
      snap: (range) => this.#snap(range),
      onMark: (range) => onMark(range && this.#period(range)),
      onDrag: take,
      onKey: (range) => this.#picker.show(range),
    });
    this.#plot.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") take(this.#picker.range);
      if (key === "Escape") this.#picker.show(null);
    });
    this.#plot.addEventListener("pointermove", (event) => showTooltip(!event.buttons && this.#describe(event), event));
    this.#plot.addEventListener("pointerleave", () => showTooltip(null));
    new ResizeObserver(() => this.draw()).observe(this.#plot);
  }

  // Marks the first of two periods, or none.
  showFirst(period) {
    this.#first.hidden = !period;
    if (period) placeOver(this.#first, period.map((ms) => (ms - this.#data.startMs) * 1e6), this.#endNs);
    this.#picker.show(null);
  }

  draw() {
    const { clientWidth: width, clientHeight: height, firstChild: canvas } = this.#plot;
    if (!width) return;
    drawAxis(this.#axis, width, this.#endNs, this.#data.startMs);
    sizeCanvas(canvas, width, height);
    const pen = canvas.getContext("2d");
    const { held } = this.#data;
    const fill = (at, top, tall) => {
      const left = Math.floor((at * width) / held.length);
      pen.fillRect(left, top, Math.max(Math.floor(((at + 1) * width) / held.length) - left, 1), tall);
    };
    pen.fillStyle = fillOf("noise");
    pen.clearRect(0, 0, width, height);
    held.forEach((isHeld, at) => isHeld || fill(at, 0, height));
    const [whole, ...threads] = this.#lanes;
    const fullThread = fullLane(threads);
    this.#lanes.forEach((lane, index) => {
      const [full, tall] = lane === whole ? [fullLane([whole]), TOP_LANES * LANE_HEIGHT] : [fullThread, LANE_HEIGHT];
      const bottom = (TOP_LANES + index) * LANE_HEIGHT - 1;
      pen.fillStyle = markOf(lane === whole ? "interpreted" : "native");
      for (const [cores, opacity] of [[lane.peak, PEAK_OPACITY], [lane.mean, 1]]) {
        pen.globalAlpha = opacity;
        cores.forEach((load, at) => {
          const size = Math.min(load / full, 1) * (tall - 3);
          if (size) fill(at, bottom - size, size);
        });
      }
      if (index > 1) return;
      pen.fillStyle = inkOn("root");
      pen.font = "11px system-ui, sans-serif";
      pen.fillText(`${Math.round(100 * full)}%`, 3, bottom - tall + 13);
    });
  }

  get #endNs() {
    return this.#data.held.length * this.#data.sliceMs * 1e6;
  }

  #snap(range) {
    const slice = this.#data.sliceMs * 1e6;
    const [from, to] = range.map((ns) => Math.round(ns / slice) * slice);
    const start = Math.min(Math.floor((range[0] + range[1]) / 2 / slice) * slice, this.#endNs - slice);
    return from < to ? [from, to] : [start, start + slice];
  }

  #period(range) {
    return range.map((ns) => this.#data.startMs + Math.round(ns / 1e6));
  }

  #describe({ clientX, clientY }) {
    const { left, top, width } = this.#plot.getBoundingClientRect();
    const { held, startMs, sliceMs } = this.#data;
    const at = clamp(Math.floor(((clientX - left) / width) * held.length), 0, held.length - 1);
    const lane = this.#lanes[clamp(Math.floor((clientY - top) / LANE_HEIGHT) - TOP_LANES + 1, 0, this.#lanes.length - 1)];
    const [mean, peak] = [lane.mean[at], lane.peak[at]].map((cores) => `${(100 * cores).toFixed(1)}%`);
    return [
      element("b", "", lane.label),
      element("div", "faint", periodText(startMs + at * sliceMs, startMs + (at + 1) * sliceMs)),
      held[at] ? `${mean} of a core${peak === mean ? "" : `, and ${peak} at its peak`}` : "The history has nothing here.",
    ];
  }
}

// In cores. A little over a round figure is the error of the accounting's edges.
function fullLane(lanes) {
  const peak = lanes.reduce((most, lane) => Math.max(most, ...lane.peak), 0) / 1.05;
  return LANE_SCALES.find((share) => share >= peak) ?? Math.ceil(peak);
}
