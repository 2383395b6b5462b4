// What each kind of frame looks like: a hue, then saturation and lightness in each theme.

const PAINTS = {
  native: { label: "native", hue: 42, light: [88, 72], dark: [58, 32] },
  kernel: { label: "kernel", hue: 14, light: [88, 74], dark: [58, 39] },
  jit: { label: "JIT", hue: 138, light: [46, 69], dark: [38, 30] },
  interpreted: { label: "interpreted", hue: 205, light: [76, 76], dark: [54, 36] },
  waiting: { label: "waiting", hue: 228, light: [28, 78], dark: [22, 38] },
  sleeping: { label: "sleeping", hue: 228, light: [28, 78], dark: [22, 38] },
  uninterruptible: { label: "uninterruptible", hue: 262, light: [72, 76], dark: [44, 48] },
  runnable: { label: "waiting for CPU", hue: 340, light: [82, 77], dark: [50, 40] },
  gil: { label: "waiting for GIL", hue: 285, light: [62, 72], dark: [46, 44] },
  monitor: { label: "waiting for monitor", hue: 285, light: [62, 72], dark: [46, 44] },
  cut: { label: "cut stack", hue: 355, light: [68, 40], dark: [72, 42], ink: "#fff" },
  thread: { label: "thread", hue: 220, light: [16, 40], dark: [14, 42], ink: "#fff" },
  root: { label: "", hue: 220, light: [16, 87], dark: [14, 26] },
  match: { label: "", hue: 302, light: [72, 74], dark: [60, 42] },
  unnamed: { label: "unnamed", hue: 217, light: [11, 64], dark: [10, 46] },
  narrow: { label: "too narrow to draw", hue: 219, light: [15, 82], dark: [12, 28] },
  // A comparison's. A smaller change is paler, or in the dark theme dimmer.
  grown: { label: "larger share", hue: 5, light: [88, 66], dark: [64, 44] },
  shrunk: { label: "smaller share", hue: 218, light: [86, 68], dark: [62, 46] },
  noise: { label: "within sampling noise", hue: 220, light: [12, 90], dark: [10, 24] },
};
const WAIT_PAINTS = new Map([
  ["[sleeping]", "sleeping"],
  ["[uninterruptible]", "uninterruptible"],
  ["[waiting for CPU]", "runnable"],
  ["[waiting for GIL]", "gil"],
  ["[waiting for monitor]", "monitor"],
]);
// Where a thread's time can go, in the order of the legend and from the bottom of a lane.
const LEAF_PAINTS = [
  "native", "kernel", "jit", "interpreted", "gil", "monitor", "runnable", "uninterruptible", "sleeping", "waiting",
];

function paintOf(kind, name) {
  return (kind === "waiting" && WAIT_PAINTS.get(name)) || kind;
}

// The shade follows the name, which tells neighbours apart and lets the eye find a function again.
function fillOf(paint, name = "") {
  const hash = hashOf(name.slice(0, 64)) >>> 8;
  const [saturation, lightness] = PAINTS[paint][theme()];
  const [turn, lift] = name ? [(hash % 9) - 4, ((hash >>> 4) % 7) - 3] : [0, 0];
  return `hsl(${PAINTS[paint].hue + turn} ${saturation}% ${lightness + lift}%)`;
}

// A path that is too narrow to be tested has no change.
function fillOfChange(change) {
  if (!change?.isReal) return fillOf("noise");
  const paint = paintOfChange(change);
  const [saturation, lightness] = PAINTS[paint][theme()];
  const fading = (1 - change.depth) * (theme() === "dark" ? -16 : 22);
  return `hsl(${PAINTS[paint].hue} ${saturation}% ${lightness + fading}%)`;
}

// A graph's marks are thin and carry no text, so they need more contrast than a frame.
function markOf(paint) {
  const [saturation, lightness] = PAINTS[paint][theme()];
  return `hsl(${PAINTS[paint].hue} ${saturation}% ${lightness + (theme() === "dark" ? 10 : -8)}%)`;
}

function inkOn(paint) {
  return PAINTS[paint].ink ?? (theme() === "dark" ? "#f2f4f8" : "#1c2330");
}

function stripes(context) {
  const tile = element("canvas");
  tile.width = tile.height = 8;
  const pen = tile.getContext("2d");
  pen.strokeStyle = theme() === "dark" ? "#14171d80" : "#ffffffb8";
  pen.lineWidth = 3;
  for (const shift of [-8, 0, 8]) {
    pen.moveTo(shift - 2, 10);
    pen.lineTo(shift + 10, -2);
  }
  pen.stroke();
  return context.createPattern(tile, "repeat");
}

function swatch(paint) {
  const made = element("span", `swatch ${paint}`);
  made.style.backgroundColor = fillOf(paint);
  return made;
}

// Clears the canvas, and lets its pen work in CSS pixels.
function sizeCanvas(canvas, width, height) {
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
}
