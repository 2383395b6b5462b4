// The embedded profile, and sums over its stacks.
// A row is {frames, ns, samples}: frames from the root, and the time one thread spent there.

function loadProfile(data) {
  const functions = data.functions.map(([name, module, file, line, named]) => (
    { name, module, file, line, named }
  ));
  const frames = data.frames.map(([index, kind, tier]) => ({ fn: functions[index], kind, tier }));

  let previous = [];
  const stacks = data.stacks.map((packed) => {
    previous = previous.slice(0, packed[0]);
    for (let at = 1; at < packed.length; at++) previous.push(frames[packed[at]]);
    return previous;
  });

  const groups = data.groups.map(({ process, name, count, members }) => {
    const label = count > 1 ? `${name} (${plural(count, "thread")})` : name;
    const threadFrame = {
      fn: { name: label, module: process, file: "", line: 0, named: true },
      kind: "thread",
      tier: "",
    };
    const threads = members.map(({ tid, rows }) => ({
      tid,
      rows: rows.map(([stack, ns, samples]) => ({ frames: stacks[stack], ns, samples, threadFrame })),
    }));
    const rows = threads.flatMap((thread) => thread.rows);
    return { process, name, label, threads, rows, ns: timeOf(rows) };
  });
  groups.sort((a, b) => b.ns - a.ns);
  return { functions, groups, rows: groups.flatMap((group) => group.rows) };
}

function timeOf(rows) {
  return rows.reduce((sum, row) => sum + row.ns, 0);
}

function addTo(sums, key, amount) {
  sums.set(key, (sums.get(key) ?? 0) + amount);
}

function underThreads(rows) {
  return rows.map((row) => ({ ...row, frames: [row.threadFrame, ...row.frames] }));
}

// A recursive function counts once, in the tier of its innermost call.
function functionTimes(rows, fn) {
  const times = { self: 0, total: 0, selfByTier: new Map(), totalByTier: new Map() };
  for (const { frames, ns } of rows) {
    let at = frames.length - 1;
    while (at >= 0 && frames[at].fn !== fn) at--;
    if (at < 0) continue;
    times.total += ns;
    addTo(times.totalByTier, frames[at].tier, ns);
    if (at === frames.length - 1) {
      times.self += ns;
      addTo(times.selfByTier, frames[at].tier, ns);
    }
  }
  return times;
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

function timeWithin(rows, functions) {
  return timeOf(rows.filter((row) => row.frames.some((frame) => functions.has(frame.fn))));
}

// Self time by kind of code. "unnamed" and "cut" overlap the others.
function timeByKind(rows) {
  const sums = new Map();
  for (const { frames, ns } of rows) {
    const leaf = frames.at(-1);
    if (!leaf) continue;
    if (leaf.kind !== "cut") addTo(sums, leaf.kind, ns);
    if (!leaf.fn.named) addTo(sums, "unnamed", ns);
    if (frames[0].kind === "cut") addTo(sums, "cut", ns);
  }
  return sums;
}
