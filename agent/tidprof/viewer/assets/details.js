// Describes one frame, for the tooltip and for the panel under the graph.

const TOOLTIP_GAP = 14;

// A function's times take a pass over every stack, and the pointer asks at each move.
const knownTimes = new WeakMap();

function timesIn(selection, fn) {
  const known = remembered(knownTimes, selection, () => new Map());
  return remembered(known, fn, () => timesOfOne(selection, fn));
}

function aboutFunction(fn, facts) {
  const about = element("div", "about", element("div", "name", fn.name));
  about.append(element("div", "faint", facts.filter(Boolean).join(" · ")));
  if (fn.file) about.append(element("div", "faint", `${fn.line ? "starts at " : ""}${sourceOf(fn)}`));
  return about;
}

function tierTables(times) {
  const tiers = [...times.totalByTier].sort((a, b) => b[1] - a[1]);
  if (!tiers.some(([tier]) => tier)) return [];
  return [table(["tier", "of self", "of total"], tiers.map(([tier, ns]) => [
    tier || "other",
    percent(times.selfByTier.get(tier) ?? 0, times.self),
    percent(ns, times.total),
  ]))];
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
  const amount = (ns) => `${duration(ns)} · ${percent(ns, selection.totalNs)}`;
  if (["root", "thread", "cut"].includes(frame.kind)) {
    return [about, table(["", "total"], [["here", amount(node.ns)]])];
  }
  const times = timesIn(selection, fn);
  return [
    about,
    table(["", "self", "total"], [
      ["here", amount(node.selfNs), amount(node.ns)],
      ["everywhere", amount(times.self), amount(times.total)],
    ]),
    ...tierTables(times),
  ];
}

function showDetails(node) {
  const hints = [
    node.inverted ? "Each frame was called by those below it." : "Each frame calls those below it.",
    "Click one to zoom in. Press Esc to zoom out, / to search, or ? for all keys.",
  ].map((hint) => element("div", "", hint));
  const parts = node.parent ? describe(node) : [element("div", "faint", ...hints)];
  byId("details").replaceChildren(...parts);
}

function showTooltip(parts, pointer) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !parts;
  if (!parts) return;
  tooltip.replaceChildren(...parts);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = pointer.clientY + TOOLTIP_GAP;
  const top = below + height <= innerHeight ? below : pointer.clientY - TOOLTIP_GAP - height;
  const left = Math.min(pointer.clientX + TOOLTIP_GAP, innerWidth - TOOLTIP_GAP - width);
  tooltip.style.top = `${Math.max(top, 0)}px`;
  tooltip.style.left = `${Math.max(left, 0)}px`;
}
