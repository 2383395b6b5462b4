// Reads the embedded profile, which html_data.py wrote.
//
// A track is one thread, or a crowd of namesakes. A row is the time that one track spent in one
// stack, and a tick is one sample of a row. Rows and ticks are columns of typed arrays: there may
// be millions of frames, and an object for each would take seconds to make.

const ARRAY_TYPES = { H: Uint16Array, I: Uint32Array, d: Float64Array };

async function loadProfile(data) {
  const column = {};
  await Promise.all(Object.entries(data.columns).map(async ([name, [type, text]]) => {
    column[name] = new ARRAY_TYPES[type](await inflate(text));
  }));

  const functions = [];
  const frames = [];
  const addFunction = ([name, module, file, line, named]) => (
    functions.push({ index: functions.length, name, module, moduleLabel: module, file, line, named, frames: [] }) - 1
  );
  // A frame that is `hidden` is the interpreter's, and is shown only with all frames.
  const addFrame = ([index, kind, tier = "", inlined = false, hidden = false, uncertain = false]) => {
    const fn = functions[index];
    const frame = { fn, kind, tier, inlined, hidden, uncertain, paint: paintOf(kind, fn.name) };
    fn.frames.push(frame);
    return frames.push(frame) - 1;
  };
  data.functions.forEach(addFunction);
  data.frames.forEach(addFrame);
  for (const fn of functions) {
    const isInterpreted = fn.module === "[jit]" && fn.frames.every(({ kind }) => kind === "interpreted");
    fn.moduleLabel = isInterpreted ? "[interpreted]" : fn.module;
  }

  const tracks = [];
  const groups = data.groups.map(({ process, name, count, tids, plain }) => {
    // A thread that only has its process's name is better known by that process's subject.
    const isUnnamed = plain[0] === plain[1];
    const title = isUnnamed ? process + name.slice(plain[1].length) : name;
    const label = namesakesLabel(title, count);
    const frame = addFrame([addFunction([label, process, "", 0, true]), "thread"]);
    const group = { process, name, plain, isUnnamed, count, label, frame };
    group.tracks = tids.map((tid, at) => ({
      index: tracks.length + at,
      group,
      tid,
      label: tids.length > 1 ? `${title} (tid ${tid})` : label,
      ns: 0,
    }));
    tracks.push(...group.tracks);
    return group;
  });
  column.rowTrack.forEach((track, row) => (tracks[track].ns += column.rowNs[row]));
  groups.sort((a, b) => timeOf(b.tracks) - timeOf(a.tracks));

  const paths = unpackPaths(column.paths, column.rowTail);
  const ticks = { row: column.tickRow, start: column.tickStart, ns: column.tickNs };
  return {
    periodNs: data.periodNs,
    endNs: ticks.start.reduce((end, start) => Math.max(end, start + 1), data.durationNs),
    functions,
    frames,
    functionOf: Uint32Array.from(frames, (frame) => frame.fn.index),
    groups,
    tracks,
    rows: { track: column.rowTrack, ns: column.rowNs, samples: column.rowSamples, shownTail: column.rowShownTail },
    paths,
    ticks,
  };
}

function fromBase64(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

function inflate(base64) {
  const deflated = new Response(fromBase64(base64)).body;
  return new Response(deflated.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// A row's frames, root first, lie in `frames` from starts[row] up to starts[row + 1].
// owners[row] is where the frame lies whose self time it is: the leaf, or the code that waited.
function unpackPaths(packed, tails) {
  const rowCount = tails.length;
  const starts = new Uint32Array(rowCount + 1);
  for (let row = 0, at = 0; row < rowCount; row++, at += 2 + packed[at + 1]) {
    starts[row + 1] = starts[row] + packed[at] + packed[at + 1];
  }
  const frames = new Uint32Array(starts[rowCount]);
  for (let row = 0, at = 0; row < rowCount; row++) {
    const shared = packed[at];
    at += 2;
    if (shared) frames.copyWithin(starts[row], starts[row - 1], starts[row - 1] + shared);
    for (let to = starts[row] + shared; to < starts[row + 1]; to++) frames[to] = packed[at++];
  }
  return { starts, frames, owners: tails.map((tail, row) => starts[row + 1] - 1 - tail) };
}

function leafOf({ frames }, paths, row) {
  const end = paths.starts[row + 1];
  return end > paths.starts[row] ? frames[paths.frames[end - 1]] : null;
}

function timeOf(tracks) {
  return tracks.reduce((sum, track) => sum + track.ns, 0);
}
