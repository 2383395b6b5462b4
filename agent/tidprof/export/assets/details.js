// Describes one frame, for the tooltip and for the panel under the graph.

const TOOLTIP_GAP = 14;

// A function's times take a pass over every stack, and the pointer asks at each move.
const knownTimes = new WeakMap();

function timesIn(root, fn) {
  if (!knownTimes.has(root)) knownTimes.set(root, new Map());
  const known = knownTimes.get(root);
  if (!known.has(fn)) known.set(fn, functionTimes(root.rows, fn));
  return known.get(fn);
}

function describe(node, root) {
  const { name, module, file, line, named } = node.fn;
  const kind = node.kind === "cut"
    ? "the walk stopped here, so the callers are unknown"
    : `${named ? "" : "unnamed "}${KINDS[node.kind].label}`;
  const facts = [kind, module, plural(node.samples, "sample")].filter(Boolean);
  const about = element("div", "about", element("div", "name", name));
  about.append(element("div", "faint", facts.join(" · ")));
  if (file) about.append(element("div", "faint", line ? `${file}:${line}` : file));

  const amount = (ns) => `${duration(ns)} · ${percent(ns, root.ns)}`;
  if (["root", "thread", "cut"].includes(node.kind)) {
    return [about, table(["", "total"], [["here", amount(node.ns)]])];
  }
  const times = timesIn(root, node.fn);
  const parts = [about, table(["", "self", "total"], [
    ["here", amount(node.selfNs), amount(node.ns)],
    ["everywhere", amount(times.self), amount(times.total)],
  ])];
  const tiers = [...times.totalByTier].sort((a, b) => b[1] - a[1]);
  if (tiers.some(([tier]) => tier)) {
    parts.push(table(["tier", "of self", "of total"], tiers.map(([tier, ns]) => [
      tier || "other",
      percent(times.selfByTier.get(tier) ?? 0, times.self),
      percent(ns, times.total),
    ])));
  }
  return parts;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function showDetails(node, root) {
  const hints = [
    root.inverted ? "Each frame was called by those below it." : "Each frame calls those below it.",
    "Click one to zoom in. Press Esc to zoom out, or / to search.",
  ].map((hint) => element("div", "", hint));
  const parts = node === root ? [element("div", "faint", ...hints)] : describe(node, root);
  byId("details").replaceChildren(...parts);
}

function showTooltip(node, root, pointer) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !node;
  if (!node) return;
  tooltip.replaceChildren(...describe(node, root));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = pointer.clientY + TOOLTIP_GAP;
  const top = below + height <= innerHeight ? below : pointer.clientY - TOOLTIP_GAP - height;
  const left = Math.min(pointer.clientX + TOOLTIP_GAP, innerWidth - TOOLTIP_GAP - width);
  tooltip.style.top = `${Math.max(top, 0)}px`;
  tooltip.style.left = `${Math.max(left, 0)}px`;
}
