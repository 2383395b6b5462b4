// Reads the embedded profile, which html_data.py wrote.
//
// A track is one thread, or a crowd of namesakes. A row is the time that one track spent in one
// stack, and a tick is one sample of a row. Rows and ticks are columns of typed arrays: there may
// be millions of frames, and an object for each would take seconds to make.

async function loadProfile(data) {
  const column = {};
  await Promise.all(Object.entries(data.columns).map(async ([name, packed]) => {
    column[name] = await unpackColumn(packed);
  }));

  const functions = [];
  const frames = [];
  const addFunction = ([name, module, file, line, named]) => (
    functions.push({ index: functions.length, name, module, moduleLabel: module, file, line, named, frames: [] }) - 1
  );
  // A frame that is `hidden` is the interpreter's, and is shown only with all frames.
  const addFrame = ([index, kind, tier = "", inlined = false, hidden = false, uncertain = false, line = 0]) => {
    const fn = functions[index];
    const frame = { fn, kind, tier, inlined, hidden, uncertain, line, paint: paintOf(kind, fn.name) };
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
  const groups = data.groups.map(({ process, name, count, tids, idle, plain }) => {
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
      idle: idle[at],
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
  const endNs = data.intervals.at(-1)?.[1] ?? data.durationNs;
  return {
    periodNs: data.periodNs,
    endNs: ticks.start.reduce((end, start) => Math.max(end, start + 1), endNs),
    // In the service's history, a tick is all of a row in one interval. This has each one's end.
    intervals: new Map(data.intervals),
    stride: data.stride,
    // In a comparison, the effective number of samples on each side.
    sizes: data.sizes,
    functions,
    frames,
    functionOf: Uint32Array.from(frames, (frame) => frame.fn.index),
    groups,
    tracks,
    rows: {
      track: column.rowTrack,
      side: column.rowSide,
      ns: column.rowNs,
      samples: column.rowSamples,
      shownTail: column.rowShownTail,
    },
    paths,
    ticks,
  };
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
  return { starts, frames, owners: Int32Array.from(tails, (tail, row) => starts[row + 1] - 1 - tail) };
}

// For a wait, the frame of its cause if it has one, and else that of its kind.
function leafOf({ frames }, paths, row) {
  const at = (index) => (index >= paths.starts[row] ? frames[paths.frames[index]] : null);
  const last = paths.starts[row + 1] - 1;
  return at(last - 1)?.kind === "waiting" ? at(last - 1) : at(last);
}

// False for what only stands in a stack: a thread's name, a cut, and a wait's kind or cause.
function isCode(fn) {
  return !["thread", "cut", "waiting"].includes(fn.frames[0].kind);
}

function timeOf(tracks) {
  return tracks.reduce((sum, track) => sum + track.ns, 0);
}
