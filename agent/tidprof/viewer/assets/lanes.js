// Turns the ticks into a lane for each thread: where its time went in each slice of the profile.

// Nobody scrolls further, and the canvas stays small. The quietest threads share the last lane.
const MAX_LANES = 100;

function lanesOf(profile) {
  const tracks = profile.groups.flatMap((group) => group.tracks);
  const own = tracks.length > MAX_LANES ? MAX_LANES - 1 : tracks.length;
  const severalProcesses = new Set(profile.groups.map((group) => group.process)).size > 1;
  const lanes = tracks.slice(0, own).map((track) => {
    const { process, isUnnamed } = track.group;
    const prefix = severalProcesses && !isUnnamed ? `${process}: ` : "";
    return { label: prefix + track.label, key: trackKey(track), tracks: [track] };
  });
  if (own < tracks.length) lanes.push({ label: "other threads", key: null, tracks: tracks.slice(own) });
  return lanes;
}

// For each lane, `layers` [paint, its share of each slice] from the bottom up, their `totals`, and
// the `peak` of those. A share of 1 is one thread all the time.
function sliceLanes(profile, lanes, slices) {
  const shares = lanes.map(() => new Map());
  const sharesOfTrack = [];
  lanes.forEach((lane, at) => lane.tracks.forEach(({ index }) => (sharesOfTrack[index] = shares[at])));
  const { ticks, rows } = profile;
  const scale = slices / profile.endNs;
  const blank = () => new Float32Array(Math.ceil(slices));
  for (let tick = 0; tick < ticks.row.length; tick++) {
    const row = ticks.row[tick];
    const { paint } = leafOf(profile, profile.paths, row) ?? {};
    const known = LEAF_PAINTS.includes(paint) ? paint : "unnamed";
    const sums = remembered(sharesOfTrack[rows.track[row]], known, blank);
    const from = ticks.start[tick] * scale;
    const to = Math.min(from + ticks.ns[tick] * scale, slices);
    for (let slice = Math.floor(from); slice < to; slice++) {
      sums[slice] += Math.min(to, slice + 1) - Math.max(from, slice);
    }
  }
  return shares.map((byPaint) => {
    const paints = [...LEAF_PAINTS, "unnamed"].filter((paint) => byPaint.has(paint));
    const layers = paints.map((paint) => [paint, byPaint.get(paint)]);
    const totals = blank().map((_, at) => layers.reduce((sum, [, layer]) => sum + layer[at], 0));
    return { layers, totals, peak: Math.max(...totals) };
  });
}

// Round times, in nanoseconds, that are at least `leastNs` apart.
function axisTimes(endNs, leastNs) {
  const unit = 10 ** Math.floor(Math.log10(leastNs));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= leastNs);
  return Array.from({ length: Math.floor(endNs / step) + 1 }, (_, index) => index * step);
}
