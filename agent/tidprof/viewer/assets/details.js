// Describes one frame, for the tooltip and for the panel under the graph.

const LINES_IN_TOOLTIP = 3;

// A function's times take a pass over every stack, and the pointer asks at each move.
const knownTimes = new WeakMap();

function timesIn(selection, fn) {
  const known = remembered(knownTimes, selection, () => new Map());
  return remembered(known, fn, () => timesOfOne(selection, fn));
}

// Where there is no room for the whole path, its directory is what gives way.
function aboutFunction(fn, facts) {
  const about = element("div", "about", element("div", "name", fn.name));
  about.append(element("div", "facts faint", facts.filter(Boolean).join(" · ")));
  if (fn.file) {
    const place = sourceOf({ file: baseName(fn.file), line: fn.line });
    const before = (fn.line ? "starts at " : "") + fn.file.slice(0, fn.file.length - baseName(fn.file).length);
    about.append(element("div", "source faint", element("span", "", before), element("span", "", place)));
  }
  return about;
}

// As [line, total time], those with the most self time first.
function hotLines({ selfByLine, totalByLine }) {
  const own = (line) => selfByLine.get(line) ?? 0;
  return [...totalByLine].filter(([line]) => line).sort((a, b) => own(b[0]) - own(a[0]) || b[1] - a[1]);
}

// By what the thread was doing, if it ever waited there, and by tier.
function splitTables(times) {
  const split = (heading, selfBy, totalBy) => table(
    [heading, "of self", "of total"],
    [...totalBy].sort((a, b) => b[1] - a[1]).map(([part, ns]) => (
      [part || "other", percent(selfBy.get(part) ?? 0, times.self), percent(ns, times.total)]
    )),
  );
  const hasWaits = [...times.totalByState.keys()].some((state) => state !== ON_CPU);
  return [
    hasWaits && split("state", times.selfByState, times.totalByState),
    [...times.totalByTier.keys()].some(Boolean) && split("tier", times.selfByTier, times.totalByTier),
  ].filter(Boolean);
}

function describe(node) {
  const { fn, frame, selection } = node;
  const about = aboutFunction(fn, [
    frame.kind === "cut" && "the walk stopped here, so the callers are unknown",
    frame.kind !== "cut" && `${fn.named ? "" : "unnamed "}${PAINTS[frame.kind].label}`,
    frame.inlined && "inlined",
    frame.uncertain && "uncertain: its self time may belong to code inlined here",
    fn.moduleLabel,
    plural(node.samples, "sample"),
  ]);
  if (selection.sides) return [about, describeChange(node)];
  const amount = (ns) => amountText(ns, selection.totalNs);
  if (!node.parent || !isCode(fn)) return [about, table(["", "total"], [["here", amount(node.ns)]])];
  const times = timesIn(selection, fn);
  const lines = hotLines(times).slice(0, LINES_IN_TOOLTIP).map(([line, ns]) => (
    [String(line), percent(times.selfByLine.get(line) ?? 0, times.self), percent(ns, times.total)]
  ));
  return [
    about,
    table(["", "self", "total"], [
      ["here", amount(node.selfNs), amount(node.ns)],
      ["everywhere", amount(times.self), amount(times.total)],
    ]),
    ...splitTables(times),
    ...(lines.length ? [table(["line", "of self", "of total"], lines)] : []),
  ];
}

function describeChange(node) {
  const everywhere = functionChanges(node.selection).get(node.fn);
  const more = everywhere ? [["self, everywhere", everywhere.self], ["total, everywhere", everywhere.total]] : [];
  return changeTable(node.selection, [["here", changeOf(node)], ...more]);
}

function showDetails(node) {
  const hints = [
    node.inverted ? "Each frame was called by those below it." : "Each frame calls those below it.",
    node.selection.sides && "A width is the mean of the two shares, so code that is new or gone is drawn too.",
    "Click one to zoom in. Press Esc to zoom out, / to search, or ? for all keys.",
  ].filter(Boolean).map((hint) => element("div", "", hint));
  const parts = node.parent ? describe(node) : [element("div", "faint", ...hints)];
  byId("details").replaceChildren(...parts);
}
