// A page with two profiles. Each row belongs to one side: 0 is before, and 1 is after.

// Narrower call paths are not tested, as in the SVG.
const MIN_TESTED_SHARE = 1e-4;
const MAX_TESTED_PATHS = 20_000;

// Adds `sides`, each a selection of its own with its effective number of samples. A row's weight
// becomes half its share of its side, so that code that is new or gone is drawn too.
function withSides(selection) {
  const { profile } = selection;
  const sides = [0, 1].map((side) => {
    const sum = (rows) => rows.reduce((total, row) => total + profile.rows.ns[row], 0);
    const isOfSide = (row) => profile.rows.side[row] === side;
    const rows = selection.rows.filter(isOfSide);
    const totalNs = sum(rows);
    const size = Math.round((profile.sizes[side] * totalNs) / sum([...profile.rows.ns.keys()].filter(isOfSide)));
    return { ...selection, rows, totalNs, size };
  });
  const totalNs = (sides[0].totalNs + sides[1].totalNs) / 2;
  const present = sides.filter((side) => side.totalNs).length;
  const scales = sides.map((side) => totalNs / (side.totalNs || 1) / present);
  const ns = selection.ns.map((own, row) => own * scales[profile.rows.side[row]]);
  return { ...selection, ns, totalNs, sides };
}

// Takes a pair of times, before and after, for each thing that is tested.
function changesIn({ sides }, times) {
  const shares = times.map((pair) => pair.map((ns, side) => Math.min(ns / (sides[side].totalNs || 1), 1)));
  const real = realChanges(shares, sides.map((side) => side.size));
  return times.map((ns, at) => ({ ns, points: 100 * (shares[at][1] - shares[at][0]), isReal: real[at] }));
}

// Gives each node that is wide enough its `change`, with a `depth` of colour from 0 to 1.
function judgeTree(root) {
  const nodes = [root];
  for (const node of nodes) {
    if (nodes.length > MAX_TESTED_PATHS) break;
    nodes.push(...node.children.filter((child) => child.ns >= MIN_TESTED_SHARE * root.ns));
  }
  const changes = changesIn(root.selection, nodes.map((node) => node.timesBySide));
  const largest = changes.reduce((most, { points }) => Math.max(most, Math.abs(points)), 0);
  nodes.forEach((node, at) => (node.change = { ...changes[at], depth: Math.abs(changes[at].points) / largest }));
}

function changeOf(node) {
  return node.change ?? { ...changesIn(node.selection, [node.timesBySide])[0], isReal: false };
}

function paintOfChange({ points, isReal }) {
  if (!isReal) return "noise";
  return points > 0 ? "grown" : "shrunk";
}

function changeText({ points, isReal }) {
  return `${isReal ? "" : "~"}${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(1)}`;
}

// By function: the change in its self time and in its total time.
const knownChanges = new WeakMap();

function functionChanges(selection) {
  return remembered(knownChanges, selection, () => {
    const [before, after] = selection.sides.map(timesOfAll);
    const tested = selection.profile.functions.filter((fn) => (
      isCode(fn) && before.total[fn.index] + after.total[fn.index]
    ));
    const changes = changesIn(selection, tested.flatMap(({ index }) => (
      ["self", "total"].map((part) => [before[part][index], after[part][index]])
    )));
    return new Map(tested.map((fn, at) => [fn, { self: changes[2 * at], total: changes[2 * at + 1] }]));
  });
}

// Takes [label, change] for each row.
function changeTable({ sides }, rows) {
  return table(["", "before", "after", "points"], rows.map(([label, change]) => [
    label,
    ...change.ns.map((ns, side) => amountText(ns, sides[side].totalNs)),
    element("span", paintOfChange(change), changeText(change)),
  ]));
}
