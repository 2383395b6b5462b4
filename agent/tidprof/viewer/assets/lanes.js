// Turns the ticks into a lane for each thread: where its time went in each slice of the profile.

// Nobody scrolls further, and the canvas stays small. The quietest threads share the last lane.
const MAX_LANES = 100;

function lanesOf(profile, hideIdle) {
  const tracks = profile.groups.flatMap((group) => group.tracks).filter((track) => !(hideIdle && track.idle));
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
    if (!sharesOfTrack[rows.track[row]]) continue;
    const { paint } = leafOf(profile, profile.paths, row) ?? {};
    const known = LEAF_PAINTS.includes(paint) ? paint : "unnamed";
    const sums = remembered(sharesOfTrack[rows.track[row]], known, blank);
    // An interval's time is spread over it, and stands for that of its neighbours that were not read.
    const start = ticks.start[tick];
    const length = profile.intervals.size ? profile.intervals.get(start) - start : ticks.ns[tick];
    const load = (profile.stride * ticks.ns[tick]) / length;
    const [from, to] = [start * scale, Math.min((start + length) * scale, slices)];
    for (let slice = Math.floor(from); slice < to; slice++) {
      sums[slice] += load * (Math.min(to, slice + 1) - Math.max(from, slice));
    }
  }
  return shares.map((byPaint) => {
    const paints = [...LEAF_PAINTS, "unnamed"].filter((paint) => byPaint.has(paint));
    const layers = paints.map((paint) => [paint, byPaint.get(paint)]);
    const totals = blank().map((_, at) => layers.reduce((sum, [, layer]) => sum + layer[at], 0));
    return { layers, totals, peak: Math.max(...totals) };
  });
}
