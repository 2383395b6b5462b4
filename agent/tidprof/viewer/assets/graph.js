// Draws the tree. The canvas is only as tall as the window: browsers cap its size well below
// what a deep stack needs.

const ROW_HEIGHT = 19;
const LABEL_FONT = "12px system-ui, sans-serif";
const LABEL_PADDING = 4;
// Less room than this would hold only the ellipsis.
const MIN_LABEL_WIDTH = 22;

class FlameGraph {
  #canvas = byId("graph");
  #scroller = byId("scroller");
  #extent = byId("extent");
  #pen = this.#canvas.getContext("2d");
  #stripes = null;
  #levels = [];
  #focus = null;
  #matches = null;
  #hovered = null;
  // The frame that the arrow keys have reached.
  #cursor = null;
  #onCursor;

  constructor({ onClick, onHover, onCursor }) {
    this.#onCursor = onCursor;
    const hover = (node, event) => {
      this.#canvas.style.cursor = node ? "pointer" : "";
      if (node !== this.#hovered) {
        this.#hovered = node;
        this.#draw();
      }
      onHover(node, event);
    };
    this.#canvas.addEventListener("pointermove", (event) => hover(this.#nodeAt(event), event));
    this.#canvas.addEventListener("pointerleave", () => hover(null));
    this.#canvas.addEventListener("click", (event) => {
      const node = this.#nodeAt(event);
      if (node) onClick(node);
    });
    this.#scroller.addEventListener("scroll", () => {
      hover(null);
      this.#draw();
    });
    new ResizeObserver(() => this.#arrange()).observe(this.#scroller);
  }

  show(focus) {
    this.#focus = this.#cursor = focus;
    this.#hovered = null;
    this.#arrange();
    if (!focus.parent) this.#scroller.scrollTop = 0;
  }

  // Also repaints, in the present theme.
  highlight(functions) {
    this.#matches = functions;
    this.#stripes = stripes(this.#pen);
    this.#draw();
  }

  get cursor() {
    return this.#cursor;
  }

  get focus() {
    return this.#focus;
  }

  // Up to the parent, or down to the widest child.
  stepDepth(step) {
    const below = this.#nodesAt(this.#cursor.depth + 1);
    this.moveTo(step < 0 ? this.#cursor.parent : below.find((n) => n.parent === this.#cursor));
  }

  stepAcross(step) {
    const nodes = this.#nodesAt(this.#cursor.depth);
    this.moveTo(nodes[nodes.indexOf(this.#cursor) + step]);
  }

  #nodesAt(depth) {
    return (this.#levels[depth] ?? []).map((box) => box.node).filter(Boolean);
  }

  moveTo(node) {
    if (!node) return;
    this.#cursor = node;
    const top = node.depth * ROW_HEIGHT;
    const least = top + ROW_HEIGHT - this.#scroller.clientHeight;
    this.#scroller.scrollTop = clamp(this.#scroller.scrollTop, least, top);
    this.#draw();
    this.#onCursor(node);
  }

  // Every frame as laid out, in pixels from the top left of the whole graph.
  frames() {
    return this.#levels.flat().filter((box) => box.node).map(({ node, x, width }) => ({
      name: node.fn.name,
      kind: node.frame.kind,
      depth: node.depth,
      samples: node.samples,
      matched: this.#matches?.has(node.fn) ?? false,
      x,
      y: node.depth * ROW_HEIGHT,
      width,
      height: ROW_HEIGHT,
    }));
  }

  #arrange() {
    if (!this.#focus) return;
    const [width, height] = [this.#extent.clientWidth, this.#scroller.clientHeight];
    this.#levels = width ? layOut(this.#focus, width) : [];
    // Never shorter than what is on screen, so that the clicked frame stays under the pointer.
    const kept = this.#focus.parent ? this.#scroller.scrollTop + height : 0;
    this.#extent.style.height = `${Math.max(this.#levels.length * ROW_HEIGHT, kept)}px`;
    sizeCanvas(this.#canvas, width, height);
    this.#draw();
  }

  #nodeAt({ offsetX, offsetY }) {
    const level = this.#levels[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)];
    return level?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.node ?? null;
  }

  #draw() {
    const pen = this.#pen;
    const top = Math.round(this.#scroller.scrollTop);
    pen.clearRect(0, 0, this.#canvas.clientWidth, this.#canvas.clientHeight);
    pen.textBaseline = "middle";
    const end = Math.min(this.#levels.length, (top + this.#canvas.clientHeight) / ROW_HEIGHT);
    for (let depth = Math.floor(top / ROW_HEIGHT); depth < end; depth++) {
      for (const box of this.#levels[depth] ?? []) this.#drawBox(box, depth * ROW_HEIGHT - top);
    }
  }

  #drawBox({ node, x, width }, y) {
    const pen = this.#pen;
    const left = Math.round(x);
    const area = [left, y, Math.max(Math.round(x + width) - left - 1, 1), ROW_HEIGHT - 1];
    const paint = (fill) => {
      pen.fillStyle = fill;
      pen.fillRect(...area);
    };
    pen.globalAlpha = 1;
    if (!node) {
      paint(fillOf("narrow"));
      return;
    }
    const matched = this.#matches?.has(node.fn);
    const faded = !matched && (this.#matches || node.depth < this.#focus.depth);
    pen.globalAlpha = faded ? 0.4 : 1;
    const isCompared = node.selection.sides && node.parent;
    const own = isCompared ? fillOfChange(node.change) : fillOf(node.frame.paint, node.fn.name);
    paint(matched ? fillOf("match") : own);
    pen.globalAlpha = 1;
    if (!node.fn.named) paint(this.#stripes);
    const atCursor = node === this.#cursor && node !== this.#focus;
    if (atCursor || node.fn === this.#hovered?.fn) {
      const line = atCursor ? 2 : 1;
      pen.lineWidth = line;
      pen.strokeStyle = inkOn("root");
      pen.strokeRect(left + line / 2, y + line / 2, area[2] - line, area[3] - line);
    }
    if (width < MIN_LABEL_WIDTH) return;
    pen.globalAlpha = faded ? 0.7 : 1;
    pen.fillStyle = inkOn(matched || faded || isCompared ? "root" : node.frame.paint);
    const font = node.frame.inlined ? `italic ${LABEL_FONT}` : LABEL_FONT;
    if (pen.font !== font) pen.font = font;
    const name = node.frame.uncertain ? `${node.fn.name} (or code inlined here)` : node.fn.name;
    const label = fitLabel(pen, name, area[2] - 2 * LABEL_PADDING);
    pen.fillText(label, left + LABEL_PADDING, y + ROW_HEIGHT / 2);
  }
}
