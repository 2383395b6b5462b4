// The panel beside the table: one function's times, hot lines, callers and callees.

const MAX_RELATIVES = 200;
const MAX_LISTED_LINES = 12;

function describeFunction(selection, fn, onChoose) {
  const times = timesIn(selection, fn);
  const amount = (ns) => `${duration(ns)} (${percent(ns, selection.totalNs)})`;
  const { sides } = selection;
  const relatives = (id, heading, step) => (
    relativesSection(id, heading, selection, fn, step, onChoose)
  );
  const own = sides ? [] : [`self ${amount(times.self)}`, `total ${amount(times.total)}`];
  return [
    aboutFunction(fn, [fn.moduleLabel, ...own]),
    ...(sides ? functionChangeTables(selection, fn) : splitTables(times)),
    // Lines move between builds, so each side has its own.
    ...(sides ?? [selection]).flatMap((side, at) => (
      linesSection(sides ? `Hot lines ${["before", "after"][at]}` : "Hot lines", fn, timesIn(side, fn))
    )),
    relatives("callers", "Called by", -1),
    relatives("callees", "Calls", 1),
  ];
}

function functionChangeTables(selection, fn) {
  const change = functionChanges(selection).get(fn);
  return change ? [changeTable(selection, [["self", change.self], ["total", change.total]])] : [];
}

function linesSection(heading, fn, times) {
  const lines = hotLines(times);
  if (!lines.length) return [];
  const rows = lines.slice(0, MAX_LISTED_LINES).map(([line, ns]) => element(
    "tr",
    "",
    amountCell(times.selfByLine.get(line) ?? 0, times.total),
    amountCell(ns, times.total),
    element("td", "words", `${baseName(fn.file) || "line "}${fn.file ? ":" : ""}${line}`),
  ));
  const headings = [element("th", "amount", "self"), element("th", "amount", "total"), element("th")];
  const listing = element("table", "listing", element("tr", "", ...headings), ...rows);
  return [element("section", "hot-lines", element("h2", "", heading), listing, ...rest(lines.length - rows.length))];
}

// A comparison has a column for each side.
function relativesSection(id, heading, selection, fn, step, onChoose) {
  const neighbours = neighboursOf(selection, fn, step);
  const columns = (selection.sides ?? [selection]).map((side) => (
    [new Map(side === selection ? neighbours : neighboursOf(side, fn, step)), timesIn(side, fn).total]
  ));
  const rows = neighbours.slice(0, MAX_RELATIVES).map(([other]) => {
    const link = isListed(other) ? element("button", "link", other.name) : other.name;
    if (isListed(other)) link.addEventListener("click", () => onChoose(other));
    const amounts = columns.map(([times, wholeNs]) => amountCell(times.get(other) ?? 0, wholeNs));
    return element("tr", "", ...amounts, nameCell(other, link));
  });
  const title = selection.sides ? `${heading}, before and after` : heading;
  const listing = rows.length ? element("table", "listing", ...rows) : element("p", "faint", "nothing");
  const section = element("section", "", element("h2", "", title), listing, ...rest(neighbours.length - rows.length));
  section.id = id;
  return section;
}

function rest(count) {
  return count ? [element("p", "faint", `and ${count.toLocaleString("en")} with less time`)] : [];
}
