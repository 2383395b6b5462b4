// Finds functions by name or file, and the places in the tree where they are.

// Enough to step through, and few enough that a large tree is not built for it.
const MAX_FOUND = 200;
const MAX_OPENED = 5000;
// A match is zoomed to until it has at least this share of the width.
const LEGIBLE_SHARE = 0.03;

// Returns the matching functions, or null if there is no valid query.
function matchingFunctions(functions, query) {
  if (!query) return null;
  const pattern = /^\/(.+)\/(i?)$/.exec(query);
  const lower = query.toLowerCase();
  let test = (text) => text.toLowerCase().includes(lower);
  try {
    if (pattern) test = RegExp.prototype.test.bind(new RegExp(pattern[1], pattern[2]));
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
  // A program's directory would match all of it, so that counts only for a query with a slash.
  const wantsPath = (pattern?.[1] ?? query).includes("/");
  return new Set(functions.filter(({ name, file }) => test(name) || (file && test(wantsPath ? file : baseName(file)))));
}

// The rows that hold a match.
function rowsWith({ profile, paths: { starts, frames }, rows }, matches) {
  const wanted = Uint8Array.from(profile.frames, (frame) => matches.has(frame.fn));
  return rows.filter((row) => {
    let at = starts[row];
    while (at < starts[row + 1] && !wanted[frames[at]]) at++;
    return at < starts[row + 1];
  });
}

// `focus` is the node that is zoomed to, if a tree is on show.
function showOutcome(selection, query, matches, focus) {
  const rows = matches ? rowsWith(selection, matches) : [];
  const sum = (some, { ns }) => some.reduce((total, row) => total + ns[row], 0);
  const shares = (selection.sides ?? [selection]).map((side) => (
    percent(sum(side === selection ? rows : rowsWith(side, matches ?? new Set()), side), side.totalNs)
  ));
  const inside = new Set(focus?.parent ? focus.rows : rows);
  const outside = sum(rows.filter((row) => !inside.has(row)), selection);
  let outcome = `${shares.join(" → ")} matched`;
  if (outside) outcome += `, ${percent(outside, selection.totalNs)} outside the zoom`;
  if (!rows.length) outcome = matches ? "no match" : "not a valid regex";
  byId("matched").textContent = query ? outcome : "";
  byId("next-match").hidden = !(focus && rows.length);
}

// The widest of the matching nodes anywhere in the tree, widest first.
function matchingNodes(root, matches) {
  const { profile, paths: { starts, frames } } = root.selection;
  const wanted = Uint8Array.from(profile.frames, (frame) => matches.has(frame.fn));
  // For each row, the depth in the tree of its deepest match.
  const deepest = new Uint32Array(starts.length);
  for (const row of root.rows) {
    for (let at = starts[row]; at < starts[row + 1]; at++) {
      const depth = root.inverted ? starts[row + 1] - at : at - starts[row] + 1;
      if (wanted[frames[at]]) deepest[row] = Math.max(deepest[row], depth);
    }
  }
  // No match at or below a node is wider than this.
  const bound = (node) => node.rows.reduce((sum, row) => sum + (deepest[row] >= node.depth) * root.selection.ns[row], 0);
  const found = [];
  const pending = [[root, root.ns]];
  for (let opened = 0; pending.length && found.length < MAX_FOUND && opened < MAX_OPENED; opened++) {
    const [node] = pending.pop();
    if (matches.has(node.fn)) found.push(node);
    pending.push(...node.children.map((child) => [child, bound(child)]).filter(([, ns]) => ns));
    pending.sort((a, b) => a[1] - b[1] || a[0].depth - b[0].depth);
  }
  return found.sort((a, b) => b.ns - a.ns);
}

// The present focus if the node can be read there, or else the widest from which it can.
function focusShowing(node, focus) {
  const line = [];
  for (let each = node; each; each = each.parent) line.unshift(each);
  const legible = line.filter((each) => node.ns >= LEGIBLE_SHARE * each.ns);
  return legible.includes(focus) || focus.path.join().startsWith(node.path.join()) ? focus : legible[0];
}
