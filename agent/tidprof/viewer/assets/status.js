// Starts the status page: its charts, and what choosing a period in one does.

const RELOAD_WHILE_READING_MS = 3000;

const data = JSON.parse(byId("data").textContent);
const charts = new Map();
// The first of two periods to compare: {target, period}.
let first = null;
let hasBeenUsed = false;

function action() {
  return document.querySelector("[name=action]:checked").value;
}

function instruct(period) {
  const wanted = {
    open: "Drag across a chart to open that period. Keys: ← → move, Shift resizes, Enter opens.",
    compare: first ? `Before: ${periodText(...first.period)}. Now choose the second period.` : "Choose the first period.",
    zoom: "Choose the period to chart.",
  };
  byId("instruction").textContent = period ? periodText(...period) : wanted[action()];
  hasBeenUsed ||= Boolean(period);
}

function showFirst() {
  for (const [target, chart] of charts) chart.showFirst(first?.target === target ? first.period : null);
  instruct();
}

function take(target, period) {
  const times = (prefix, [from, to]) => (
    { [`${prefix}from`]: new Date(from).toISOString(), [`${prefix}to`]: new Date(to).toISOString() }
  );
  const query = (parameters) => [new URLSearchParams(parameters), data.narrowing].filter(Boolean).join("&");
  const go = (page, parameters) => location.assign(inChosenTheme(`${page}?${query(parameters)}`));
  if (action() === "zoom") return go("./", times("", period));
  if (action() === "open") return go("profile", { target, ...times("", period) });
  if (first?.target === target) {
    const [before, after] = [first.period, period].sort((a, b) => a[0] - b[0]);
    return go("profile", { target, ...times("", after), ...times("before_", before) });
  }
  first = { target, period };
  showFirst();
}

const values = data.values && await unpackColumn(data.values);
let next = 0;
const column = () => values.subarray(next, (next += data.held.length));
for (const { name, lanes } of data.targets) {
  const filled = lanes.map((lane) => ({ ...lane, mean: column(), peak: column() }));
  charts.set(name, new Chart(data, name, filled, { onMark: instruct, onPeriod: (period) => take(name, period) }));
}
byId("chart-controls").addEventListener("change", () => {
  first = null;
  hasBeenUsed = true;
  showFirst();
});
// Back brings the page with its choice of action, which the browser restores late.
addEventListener("pageshow", () => instruct());
addEventListener("input", () => (hasBeenUsed = true));
listenToThemeSwitch(() => charts.forEach((chart) => chart.draw()));
showFirst();
if (data.isReading) setTimeout(() => hasBeenUsed || location.reload(), RELOAD_WHILE_READING_MS);
