// Draws the tree. The canvas is only as tall as the window: browsers cap its size well below
// what a deep stack needs.

const ROW_HEIGHT = 19;
const LABEL_PADDING = 4;
// Less room than this would hold only the ellipsis.
const MIN_LABEL_WIDTH = 22;

class FlameGraph {
  #canvas = byId("graph");
  #scroller = byId("scroller");
  #extent = byId("extent");
  #pen = this.#canvas.getContext("2d");
  #stripes = stripes(this.#pen);
  #levels = [];
  #focus = null;
  #matches = null;
  #hovered = null;

  constructor({ onClick, onHover }) {
    const hover = (node, event) => {
      this.#canvas.style.cursor = node ? "pointer" : "";
      if (node !== this.#hovered) {
        this.#hovered = node;
        this.#draw();
      }
      onHover(node, event);
    };
    this.#canvas.addEventListener("mousemove", (event) => hover(this.#nodeAt(event), event));
    this.#canvas.addEventListener("mouseleave", () => hover(null));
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
    this.#focus = focus;
    this.#hovered = null;
    this.#arrange();
    if (!focus.parent) this.#scroller.scrollTop = 0;
  }

  highlight(functions) {
    this.#matches = functions;
    this.#draw();
  }

  // Every frame as laid out, in pixels from the top left of the whole graph.
  frames() {
    return this.#levels.flat().filter((box) => box.node).map(({ node, x, width }) => ({
      name: node.fn.name,
      kind: node.kind,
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
    this.#levels = layOut(this.#focus, width);
    // Never shorter than what is on screen, so that the clicked frame stays under the pointer.
    const kept = this.#focus.parent ? this.#scroller.scrollTop + height : 0;
    this.#extent.style.height = `${Math.max(this.#levels.length * ROW_HEIGHT, kept)}px`;
    this.#canvas.style.width = `${width}px`;
    this.#canvas.style.height = `${height}px`;
    this.#canvas.width = Math.round(width * devicePixelRatio);
    this.#canvas.height = Math.round(height * devicePixelRatio);
    this.#draw();
  }

  #nodeAt({ offsetX, offsetY }) {
    const level = this.#levels[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)];
    return level?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.node ?? null;
  }

  #draw() {
    const pen = this.#pen;
    const top = Math.round(this.#scroller.scrollTop);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.#canvas.clientWidth, this.#canvas.clientHeight);
    pen.font = "12px system-ui, sans-serif";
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
      paint(NARROW_FILL);
      return;
    }
    const matched = this.#matches?.has(node.fn);
    const faded = !matched && (this.#matches || node.depth < this.#focus.depth);
    pen.globalAlpha = faded ? 0.4 : 1;
    paint(matched ? MATCH_FILL : fillOf(node.kind, node.fn.name));
    pen.globalAlpha = 1;
    if (!node.fn.named) paint(this.#stripes);
    if (node.fn === this.#hovered?.fn) {
      pen.strokeStyle = INK;
      pen.strokeRect(left + 0.5, y + 0.5, area[2] - 1, area[3] - 1);
    }
    if (width < MIN_LABEL_WIDTH) return;
    pen.globalAlpha = faded ? 0.7 : 1;
    pen.fillStyle = (!matched && !faded && KINDS[node.kind].ink) || INK;
    const label = this.#fit(node.fn.name, area[2] - 2 * LABEL_PADDING);
    pen.fillText(label, left + LABEL_PADDING, y + ROW_HEIGHT / 2);
  }

  #fit(name, room) {
    const fits = (text) => this.#pen.measureText(text).width <= room;
    // No letter is under two pixels wide, so a huge name need not be measured whole.
    let most = Math.min(name.length, Math.ceil(room / 2));
    if (most === name.length && fits(name)) return name;
    let least = 0;
    while (least < most) {
      const middle = Math.ceil((least + most) / 2);
      if (fits(`${name.slice(0, middle)}…`)) least = middle;
      else most = middle - 1;
    }
    return least ? `${name.slice(0, least)}…` : "";
  }
}
