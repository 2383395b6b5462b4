// The call tree. A node finds its children only when it is wide enough to show them.

class CallNode {
  #children = null;
  #kind = null;

  constructor(fn, parent, inverted) {
    this.fn = fn;
    this.parent = parent;
    this.inverted = inverted;
    this.depth = parent ? parent.depth + 1 : 0;
    this.rows = [];
    this.ns = 0;
    this.samples = 0;
  }

  static root(name, rows, inverted) {
    const root = new CallNode({ name, module: "", file: "", line: 0, named: true }, null, inverted);
    for (const row of rows) root.#add(row);
    return root;
  }

  // Widest first, so that those too narrow to draw lie together at the end.
  get children() {
    if (this.#children) return this.#children;
    const byFunction = new Map();
    for (const row of this.rows) {
      const frame = this.#frameAt(row, this.depth + 1);
      if (!frame) continue;
      let child = byFunction.get(frame.fn);
      if (!child) byFunction.set(frame.fn, (child = new CallNode(frame.fn, this, this.inverted)));
      child.#add(row);
    }
    this.#children = [...byFunction.values()];
    return this.#children.sort((a, b) => b.ns - a.ns || (a.fn.name < b.fn.name ? -1 : 1));
  }

  // A function may run both interpreted and compiled; the kind with more time here wins.
  get kind() {
    if (!this.parent) return "root";
    if (this.#kind) return this.#kind;
    const sums = new Map();
    for (const row of this.rows) addTo(sums, this.#frameAt(row, this.depth).kind, row.ns);
    this.#kind = [...sums].reduce((best, each) => (each[1] > best[1] ? each : best))[0];
    return this.#kind;
  }

  get selfNs() {
    if (this.inverted) return this.depth === 1 ? this.ns : 0;
    return this.children.reduce((rest, child) => rest - child.ns, this.ns);
  }

  #add(row) {
    this.rows.push(row);
    this.ns += row.ns;
    this.samples += row.samples;
  }

  #frameAt({ frames }, depth) {
    if (depth > frames.length) return undefined;
    return frames[this.inverted ? frames.length - depth : depth - 1];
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
