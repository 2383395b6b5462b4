// Each thread's activity over time, and the choice of a range in it.

// A slice holds a few samples, so that its height is a load and not noise, within these widths.
const SAMPLES_IN_SLICE = 8;
const SLICE_WIDTHS = [2, 6];

class Activity {
  #plot = byId("plot");
  #canvas = byId("lanes");
  #data;
  #profile;
  #onThread;
  #picker;
  #hidesIdle = null;
  #lanes = [];
  #width = 0;
  #sliceWidth = 0;
  #shares = [];
  // The share of a thread's time that fills a lane: less than all if no thread was that busy.
  #fullShare = 1;
  #chosen = new Set();

  constructor(data, profile, { onRange, onThread }) {
    this.#data = data;
    this.#profile = profile;
    this.#onThread = onThread;
    this.#picker = new RangePicker(this.#plot, {
      endNs: profile.endNs,
      leastNs: [...profile.intervals].reduce((most, [from, to]) => Math.max(most, to - from), 0),
      snap: (range) => snapped(profile, range),
      onMark: (range) => this.#describe(range),
      onDrag: onRange,
      onKey: (range) => onRange(range, true),
    });
    byId("whole-time").addEventListener("click", () => onRange(null));
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
    byId("activity").hidden = false;
  }

  show(tracks, range, hideIdle) {
    if (hideIdle !== this.#hidesIdle) this.#makeLanes(hideIdle);
    this.#chosen = new Set(tracks);
    this.#picker.show(range);
    this.#draw();
    const lane = this.#lanes.find((each) => this.#isChosen(each));
    if (tracks !== this.#profile.tracks) lane?.button.scrollIntoView({ block: "nearest" });
  }

  #makeLanes(hideIdle) {
    this.#hidesIdle = hideIdle;
    this.#width = 0;
    this.#lanes = lanesOf(this.#profile, hideIdle);
    byId("lane-names").replaceChildren(...this.#lanes.map((lane) => {
      lane.button = element("button", "", ...laneLabel(lane.label));
      lane.button.title = `${lane.label}: ${duration(timeOf(lane.tracks))}`;
      lane.button.disabled = lane.key === null;
      // The thread picker does the same, without a hundred tab stops.
      lane.button.tabIndex = -1;
      lane.button.addEventListener("click", () => this.#onThread(lane.key));
      return lane.button;
    }));
  }

  #isChosen(lane) {
    return lane.tracks.some((track) => this.#chosen.has(track));
  }

  // The history is told by the clock, and a recording by the seconds since its start.
  get #clockStart() {
    return this.#profile.intervals.size ? this.#data.startMs : 0;
  }

  #describe(range) {
    byId("whole-time").hidden = !range;
    offerRange(this.#data, range);
    let text = "Drag to choose a range";
    if (range && this.#clockStart) {
      text = periodText(...range.map((ns) => this.#clockStart + ns / 1e6));
    } else if (range) {
      const [from, to] = range;
      const seconds = (ns) => `${(ns / 1e9).toFixed(to - from < 1e9 ? 3 : 2)} s`;
      text = `${seconds(from)} to ${seconds(to)} (${duration(to - from)})`;
    }
    byId("range").textContent = text;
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
      drawAxis(byId("axis"), width, endNs, this.#clockStart);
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
}
