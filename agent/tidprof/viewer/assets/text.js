// Figures as words, and words as elements. Nothing on this page is ever parsed as HTML.

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.05) return "<0.1%";
  return share >= 99.95 && share < 100 ? "99.9%" : `${share.toFixed(1)}%`;
}

function duration(nanoseconds) {
  if (nanoseconds >= 999.5e6) return `${(nanoseconds / 1e9).toFixed(2)} s`;
  return `${Number((nanoseconds / 1e6).toPrecision(3))} ms`;
}

function amountText(ns, wholeNs) {
  return `${duration(ns)} · ${percent(ns, wholeNs)}`;
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function namesakesLabel(name, count) {
  return count > 1 ? `${name} (${plural(count, "thread")})` : name;
}

function sourceOf({ file, line }) {
  return file && line ? `${file}:${line}` : file;
}

function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

function hashOf(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) {
    hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193) >>> 0;
  }
  return hash;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function titled(made, title) {
  made.title = title;
  return made;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const made = element("table", "", row("th", headings));
  for (const cells of rows) made.append(row("td", cells));
  return made;
}

function byId(id) {
  return document.getElementById(id);
}
