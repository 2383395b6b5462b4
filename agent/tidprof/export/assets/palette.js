// What each kind of code looks like.

const KINDS = {
  native: { label: "native", hue: 42, saturation: 88, lightness: 72 },
  kernel: { label: "kernel", hue: 14, saturation: 88, lightness: 74 },
  jit: { label: "JIT", hue: 138, saturation: 46, lightness: 69 },
  interpreted: { label: "interpreted", hue: 205, saturation: 76, lightness: 76 },
  waiting: { label: "waiting", hue: 255, saturation: 60, lightness: 82 },
  cut: { label: "cut stack", hue: 355, saturation: 68, lightness: 40, ink: "#fff" },
  thread: { label: "thread", hue: 220, saturation: 16, lightness: 40, ink: "#fff" },
  root: { label: "", hue: 220, saturation: 16, lightness: 87 },
};
const INK = "#1c2330";
const MATCH_FILL = "#ec8be8";
const NARROW_FILL = "#c9ced7";

// The shade follows the name, which tells neighbours apart and lets the eye find a function again.
function fillOf(kind, name = "") {
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 64); at++) {
    hash = (Math.imul(hash, 31) + name.charCodeAt(at)) >>> 0;
  }
  const { hue, saturation, lightness } = KINDS[kind];
  const [turn, lift] = name ? [(hash % 9) - 4, ((hash >>> 4) % 9) - 4] : [0, 0];
  return `hsl(${hue + turn} ${saturation}% ${lightness + lift}%)`;
}

function stripes(context) {
  const tile = element("canvas");
  tile.width = tile.height = 8;
  const pen = tile.getContext("2d");
  pen.strokeStyle = "#ffffffb8";
  pen.lineWidth = 3;
  for (const shift of [-8, 0, 8]) {
    pen.moveTo(shift - 2, 10);
    pen.lineTo(shift + 10, -2);
  }
  pen.stroke();
  return context.createPattern(tile, "repeat");
}

function swatch(key) {
  const canvas = element("canvas");
  canvas.width = 18;
  canvas.height = 12;
  const pen = canvas.getContext("2d");
  const fills = { unnamed: ["#98a0ad", stripes(pen)], narrow: [NARROW_FILL] };
  for (const fill of fills[key] ?? [fillOf(key)]) {
    pen.fillStyle = fill;
    pen.fillRect(0, 0, canvas.width, canvas.height);
  }
  return canvas;
}
