// Sums over a selection. However often a stack holds a function, it counts once.

// Self and total time, and the self time that is uncertain, indexed by function.
function timesOfAll({ profile, paths, rows, ns }) {
  const self = new Float64Array(profile.functions.length);
  const total = new Float64Array(self.length);
  const uncertain = new Float64Array(self.length);
  const lastSeenIn = new Int32Array(self.length).fill(-1);
  const { functionOf } = profile;
  const { starts, frames } = paths;
  for (const row of rows) {
    const end = starts[row + 1];
    for (let at = starts[row]; at < end; at++) {
      const fn = functionOf[frames[at]];
      if (at === paths.owners[row]) {
        self[fn] += ns[row];
        if (profile.frames[frames[at]].uncertain) uncertain[fn] += ns[row];
      }
      if (lastSeenIn[fn] === row) continue;
      lastSeenIn[fn] = row;
      total[fn] += ns[row];
    }
  }
  return { self, total, uncertain };
}

// A recursive function counts in the tier of its innermost call.
function timesOfOne({ profile, paths, rows, ns }, fn) {
  const times = { self: 0, total: 0, selfByTier: new Map(), totalByTier: new Map() };
  const { functionOf } = profile;
  const { starts, frames } = paths;
  for (const row of rows) {
    let at = starts[row + 1] - 1;
    while (at >= starts[row] && functionOf[frames[at]] !== fn.index) at--;
    if (at < starts[row]) continue;
    const { tier } = profile.frames[frames[at]];
    times.total += ns[row];
    addTo(times.totalByTier, tier, ns[row]);
    const owner = frames[paths.owners[row]];
    if (functionOf[owner] === fn.index) {
      times.self += ns[row];
      addTo(times.selfByTier, profile.frames[owner].tier, ns[row]);
    }
  }
  return times;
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

// Plain text ignores case. Throws SyntaxError for a bad /regex/.
function matchingFunctions(functions, query) {
  const pattern = /^\/(.+)\/(i?)$/.exec(query);
  const expression = pattern && new RegExp(pattern[1], pattern[2]);
  const lower = query.toLowerCase();
  return new Set(functions.filter(({ name }) => (
    expression ? expression.test(name) : name.toLowerCase().includes(lower)
  )));
}

function timeWithin({ profile, paths, rows, ns }, functions) {
  const wanted = Uint8Array.from(profile.frames, (frame) => functions.has(frame.fn));
  const { starts, frames } = paths;
  let sum = 0;
  for (const row of rows) {
    let at = starts[row];
    while (at < starts[row + 1] && !wanted[frames[at]]) at++;
    if (at < starts[row + 1]) sum += ns[row];
  }
  return sum;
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
