// The call tree of a selection. A node finds its children only when it is wide enough to show them.

const ROOT_FRAME = { kind: "root", paint: "root", inlined: false };

class CallNode {
  #tree;
  #rows = [];
  #children = null;
  #frame = null;

  constructor(fn, parent, tree) {
    this.fn = fn;
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
    this.ns = 0;
    this.samples = 0;
    this.#tree = tree;
  }

  static root(name, selection, inverted) {
    // While a node sorts out its rows, `childFor` holds its child for each function.
    const childFor = new Array(selection.profile.functions.length).fill(null);
    const fn = { name, module: "", file: "", line: 0, named: true };
    const root = new CallNode(fn, null, { selection, inverted, childFor });
    for (const row of selection.rows) root.#add(row);
    return root;
  }

  get selection() {
    return this.#tree.selection;
  }

  get rows() {
    return this.#rows;
  }

  // In a comparison: its true time before and after.
  get timesBySide() {
    const { side, ns } = this.selection.profile.rows;
    const times = [0, 0];
    for (const row of this.#rows) times[side[row]] += ns[row];
    return times;
  }

  get inverted() {
    return this.#tree.inverted;
  }

  // Widest first, so that those too narrow to draw lie together at the end.
  get children() {
    if (this.#children) return this.#children;
    const { childFor } = this.#tree;
    const { functions, functionOf } = this.selection.profile;
    const children = [];
    for (const row of this.#rows) {
      const frame = this.#frameAt(row, this.depth + 1);
      if (frame < 0) continue;
      const fn = functionOf[frame];
      if (!childFor[fn]) children.push((childFor[fn] = new CallNode(functions[fn], this, this.#tree)));
      childFor[fn].#add(row);
    }
    for (const child of children) childFor[child.fn.index] = null;
    this.#children = children.sort((a, b) => b.ns - a.ns || (a.fn.name < b.fn.name ? -1 : 1));
    return children;
  }

  // A function may be interpreted, compiled and inlined; the way with the most time here wins.
  get frame() {
    if (!this.parent) return ROOT_FRAME;
    if (this.fn.frames.length === 1) return this.fn.frames[0];
    if (this.#frame) return this.#frame;
    const { profile, ns } = this.selection;
    const byFrame = new Map();
    for (const row of this.#rows) addTo(byFrame, this.#frameAt(row, this.depth), ns[row]);
    const found = [...byFrame].map(([frame, sum]) => [profile.frames[frame], sum]);
    const byKind = new Map();
    for (const [frame, sum] of found) addTo(byKind, frame.kind, sum);
    found.sort(([a, aNs], [b, bNs]) => byKind.get(b.kind) - byKind.get(a.kind) || bNs - aNs);
    return (this.#frame = found[0][0]);
  }

  get selfNs() {
    const { paths, ns } = this.selection;
    const own = this.#rows.filter((row) => this.#placeIn(row, this.depth) === paths.owners[row]);
    return own.reduce((sum, row) => sum + ns[row], 0);
  }

  // The keys of the functions from the root down to here.
  get path() {
    const keys = [];
    for (let node = this; node.parent; node = node.parent) keys.push(keyOf(node.fn));
    return keys.reverse();
  }

  // Follows a path as far as it exists in this tree.
  descend(path) {
    let node = this;
    for (const key of path) {
      const child = node.children.find(({ fn }) => keyOf(fn) === key);
      if (!child) break;
      node = child;
    }
    return node;
  }

  #add(row) {
    const { ns, samples } = this.#tree.selection;
    this.#rows.push(row);
    this.ns += ns[row];
    this.samples += samples[row];
  }

  // -1 beyond the stack's end.
  #frameAt(row, depth) {
    const { starts, frames } = this.#tree.selection.paths;
    return depth > starts[row + 1] - starts[row] ? -1 : frames[this.#placeIn(row, depth)];
  }

  #placeIn(row, depth) {
    const { starts } = this.#tree.selection.paths;
    return this.#tree.inverted ? starts[row + 1] - depth : starts[row] + depth - 1;
  }
}

// Narrower frames can be neither seen nor clicked.
const MIN_BOX_WIDTH = 2;

// Returns, for each depth, its boxes {node, x, width}. A box without a node stands for several
// narrow frames, whose time would otherwise look like their parent's own.
function layOut(focus, width) {
  const levels = [];
  for (let node = focus; node; node = node.parent) levels.push([{ node, x: 0, width }]);
  levels.reverse();
  const scale = width / (focus.ns || 1);
  for (;;) {
    const level = [];
    for (const parent of levels.at(-1)) {
      let x = parent.x;
      let narrow = 0;
      for (const node of parent.node?.children ?? []) {
        const boxWidth = node.ns * scale;
        if (boxWidth < MIN_BOX_WIDTH) {
          narrow += boxWidth;
          continue;
        }
        level.push({ node, x, width: boxWidth });
        x += boxWidth;
      }
      if (narrow) level.push({ node: null, x, width: narrow });
    }
    if (!level.length) return levels;
    levels.push(level);
  }
}
