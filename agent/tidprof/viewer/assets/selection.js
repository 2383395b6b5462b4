// The part of the profile that is on show: some threads, perhaps over a range of time.
// `rows` lists its rows; `ns` and `samples` are indexed by row.

function select(profile, { tracks, range, byThread, allFrames }) {
  const { ns, samples } = weightsWithin(profile, range);
  const chosen = new Uint8Array(profile.tracks.length);
  for (const track of tracks) chosen[track.index] = 1;
  const rows = [];
  let totalNs = 0;
  for (let row = 0; row < ns.length; row++) {
    if (!chosen[profile.rows.track[row]] || !(ns[row] || samples[row])) continue;
    rows.push(row);
    totalNs += ns[row];
  }
  const selection = { profile, paths: pathsFor(profile, byThread, allFrames), rows, ns, samples, totalNs };
  return profile.sizes ? withSides(selection) : selection;
}

// The history has no finer times than its intervals, so a range there ends at their nearest edges.
function snapped({ intervals }, [from, to]) {
  if (!intervals.size) return [from, to];
  const middle = ([start, end]) => (start + end) / 2;
  const inside = [...intervals].filter((each) => from <= middle(each) && middle(each) < to);
  if (inside.length) return [inside[0][0], inside.at(-1)[1]];
  return [...intervals].find(([start, end]) => start <= middle([from, to]) && middle([from, to]) < end) ?? [from, to];
}

// A running sample is an instant. A wait counts for as much of it as lies in the range.
function weightsWithin(profile, range) {
  const { ticks, rows, intervals } = profile;
  if (!range) return rows;
  const [from, to] = range;
  const ns = new Float64Array(rows.ns.length);
  const samples = new Float64Array(rows.ns.length);
  for (let tick = 0; tick < ticks.row.length && ticks.start[tick] < to; tick++) {
    const row = ticks.row[tick];
    const start = ticks.start[tick];
    let inside = start >= from ? ticks.ns[tick] : 0;
    if (!intervals.size && leafOf(profile, profile.paths, row)?.kind === "waiting") {
      inside = Math.min(start + ticks.ns[tick], to) - Math.max(start, from);
    }
    if (inside <= 0) continue;
    ns[row] += inside;
    samples[row] += intervals.size ? (rows.samples[row] * inside) / rows.ns[row] : 1;
  }
  return { ns, samples: samples.map(Math.round) };
}

const knownPaths = new Map();

function pathsFor(profile, byThread, allFrames) {
  const hidden = Uint8Array.from(profile.frames, (frame) => !allFrames && frame.hidden);
  if (!byThread && !hidden.includes(1)) return profile.paths;
  return remembered(knownPaths, `${byThread} ${allFrames}`, () => {
    const { paths, rows, tracks } = profile;
    const starts = new Uint32Array(paths.starts.length);
    const frames = new Uint32Array(paths.frames.length + rows.track.length);
    const owners = new Int32Array(rows.track.length);
    let end = 0;
    for (let row = 0; row < rows.track.length; row++) {
      if (byThread) frames[end++] = tracks[rows.track[row]].group.frame;
      const last = paths.starts[row + 1] - 1;
      for (let at = paths.starts[row]; at <= last; at++) {
        if (!hidden[paths.frames[at]]) frames[end++] = paths.frames[at];
      }
      owners[row] = end - 1 - (allFrames ? last - paths.owners[row] : rows.shownTail[row]);
      starts[row + 1] = end;
    }
    return { starts, frames, owners };
  });
}
