// Sums over a selection. However often a stack holds a function, it counts once.

const ON_CPU = "on CPU";

// Self and total time, the self time that is uncertain, and the self time by state. By function.
function timesOfAll({ profile, paths, rows, ns }) {
  const self = new Float64Array(profile.functions.length);
  const total = new Float64Array(self.length);
  const uncertain = new Float64Array(self.length);
  const states = new Array(self.length);
  const lastSeenIn = new Int32Array(self.length).fill(-1);
  const { functionOf } = profile;
  const { starts, frames } = paths;
  for (const row of rows) {
    const end = starts[row + 1];
    for (let at = starts[row]; at < end; at++) {
      const fn = functionOf[frames[at]];
      if (at === paths.owners[row]) {
        self[fn] += ns[row];
        addTo((states[fn] ??= new Map()), stateOf(profile, paths, row), ns[row]);
        if (profile.frames[frames[at]].uncertain) uncertain[fn] += ns[row];
      }
      if (lastSeenIn[fn] === row) continue;
      lastSeenIn[fn] = row;
      total[fn] += ns[row];
    }
  }
  return { self, total, uncertain, states };
}

// Each is also split by tier, by state and by line. A recursive function counts in the tier and on
// the line of its innermost call.
function timesOfOne({ profile, paths, rows, ns }, fn) {
  const times = { self: 0, total: 0 };
  for (const part of ["Tier", "State", "Line"]) {
    times[`selfBy${part}`] = new Map();
    times[`totalBy${part}`] = new Map();
  }
  const add = (which, at, row) => {
    const { tier, line } = profile.frames[paths.frames[at]];
    times[which] += ns[row];
    addTo(times[`${which}ByTier`], tier, ns[row]);
    addTo(times[`${which}ByState`], stateOf(profile, paths, row), ns[row]);
    addTo(times[`${which}ByLine`], line, ns[row]);
  };
  const { functionOf } = profile;
  const { starts, frames, owners } = paths;
  for (const row of rows) {
    let at = starts[row + 1] - 1;
    while (at >= starts[row] && functionOf[frames[at]] !== fn.index) at--;
    if (at < starts[row]) continue;
    add("total", at, row);
    if (owners[row] >= starts[row] && functionOf[frames[owners[row]]] === fn.index) add("self", owners[row], row);
  }
  return times;
}

// What the thread was doing, in the words of `tidprof report`.
function stateOf(profile, paths, row) {
  const leaf = leafOf(profile, paths, row);
  return leaf?.kind === "waiting" ? (leaf.state ??= leaf.fn.name.replace(/^\[|\]$/g, "")) : ON_CPU;
}

// Callers for a step of -1 and callees for +1, as [function, ns] with the most time first.
function neighboursOf({ profile, paths, rows, ns }, fn, step) {
  const sums = new Map();
  const lastSeenIn = new Int32Array(profile.functions.length).fill(-1);
  const { functionOf } = profile;
  const { starts, frames } = paths;
  for (const row of rows) {
    const end = starts[row + 1] - Math.max(step, 0);
    for (let at = starts[row] + Math.max(-step, 0); at < end; at++) {
      if (functionOf[frames[at]] !== fn.index) continue;
      const other = functionOf[frames[at + step]];
      if (lastSeenIn[other] !== row) addTo(sums, profile.functions[other], ns[row]);
      lastSeenIn[other] = row;
    }
  }
  return [...sums].sort((a, b) => b[1] - a[1]);
}

// Time by the leaf's colour. "unnamed" and "cut" overlap the others.
function timeByPaint({ profile, paths, rows, ns }) {
  const sums = new Map();
  for (const row of rows) {
    const leaf = leafOf(profile, paths, row);
    if (!leaf) continue;
    if (leaf.kind !== "cut") addTo(sums, leaf.paint, ns[row]);
    if (!leaf.fn.named) addTo(sums, "unnamed", ns[row]);
    const { starts, frames } = profile.paths;
    const isCut = starts[row] < starts[row + 1] && profile.frames[frames[starts[row]]].kind === "cut";
    if (isCut) addTo(sums, "cut", ns[row]);
  }
  return sums;
}
