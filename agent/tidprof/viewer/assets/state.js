// What is on show. All of it is kept after the URL's "#", so a link or Back brings a view back.

const DEFAULT_STATE = {
  view: "graph",
  thread: "",
  // Seconds, as "FROM-TO".
  range: "",
  search: "",
  // Function keys, joined by dots.
  zoom: "",
  fn: "",
  // A column's name, after a "-" for the opposite of its natural order.
  sort: "",
  theme: "",
  inverted: false,
  byThread: false,
  allFrames: false,
  hideIdle: false,
  hideActivity: false,
};

function stateFromUrl() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.entries(DEFAULT_STATE).map(([name, fallback]) => (
    [name, fallback === false ? fields.has(name) : (fields.get(name) ?? fallback)]
  )));
}

// Changing these is no step that Back should undo.
const PREFERENCES = ["theme", "hideActivity"];

// Small steps of one kind in a row, such as typed letters, share an entry in the browser's history.
function recordStep(state, fields, isSmallStep) {
  if (fields.every((field) => PREFERENCES.includes(field))) return stateToUrl(state, history.state, true);
  const kind = isSmallStep ? fields.join() : null;
  stateToUrl(state, kind, isSmallStep && history.state === kind);
}

function hashFor(state) {
  return Object.entries(state)
    .filter(([name, value]) => value !== DEFAULT_STATE[name])
    .map(([name, value]) => (value === true ? name : new URLSearchParams({ [name]: value })))
    .join("&");
}

function stateToUrl(state, kind, replacesEntry) {
  const hash = hashFor(state);
  if (hash === location.hash.slice(1)) return;
  try {
    history[replacesEntry ? "replaceState" : "pushState"](kind, "", `#${hash}`);
  } catch (error) {
    // Sandboxed frames may refuse, and some browsers limit the rate.
    if (error.name !== "SecurityError") throw error;
  }
}

// Short, and the same in another recording of the same program.
function keyOf(fn) {
  fn.key ??= hashOf([fn.name, fn.module, fn.file, fn.line].join("\n")).toString(36);
  return fn.key;
}

function rangeText(range) {
  return range ? range.map((ns) => (ns / 1e9).toFixed(6).replace(/\.?0+$/, "")).join("-") : "";
}

// In nanoseconds, or null if the text is no range within the profile.
function parseRange(text, endNs) {
  const [from, to] = text.split("-").map((part) => Math.min(Math.round(Number(part) * 1e9), endNs));
  return from < to ? [from, to] : null;
}
