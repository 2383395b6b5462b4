// The table of functions, and the callers and callees of the chosen one.

// Rows are made this many at a time: a table of them all would take seconds to lay out.
const ROWS_AT_ONCE = 200;

const ORDERS = new Map([
  ["self", (a, b) => b.self - a.self || b.total - a.total],
  ["total", (a, b) => b.total - a.total || b.self - a.self],
  ["name", (a, b) => compareText(a.fn.name, b.fn.name)],
  ["module", (a, b) => compareText(placeOf(a.fn), placeOf(b.fn))],
]);
const compareText = new Intl.Collator("en").compare;

function placeOf(fn) {
  const isScript = ["jit", "interpreted"].includes(fn.frames[0].kind);
  return (isScript && sourceOf({ file: fn.file.split("/").at(-1), line: fn.line })) || fn.moduleLabel;
}

class FunctionTable {
  #body = byId("function-rows");
  #times = new WeakMap();
  #onChoose;
  #selection;
  #sort;
  #entries = [];
  #chosen = null;

  constructor({ onChoose, onSort }) {
    this.#onChoose = onChoose;
    for (const button of byId("function-table").querySelectorAll("th button")) {
      const column = button.value;
      button.addEventListener("click", () => onSort(this.#sort === column ? `-${column}` : column));
    }
    byId("more-functions").addEventListener("click", () => this.#extend());
  }

  list(selection, matches, sort) {
    const { profile } = selection;
    this.#sort = ORDERS.has(sort.replace(/^-/, "")) ? sort : "self";
    this.#selection = selection;
    const column = this.#sort.replace(/^-/, "");
    const isReversed = column !== this.#sort;
    const { self, total, uncertain } = remembered(this.#times, selection, () => timesOfAll(selection));
    this.#entries = profile.functions
      .filter((fn) => total[fn.index] && (matches?.has(fn) ?? true) && fn.frames[0].kind !== "thread")
      .map((fn) => ({ fn, self: self[fn.index], total: total[fn.index], uncertain: uncertain[fn.index] }))
      .sort(ORDERS.get(column));
    if (isReversed) this.#entries.reverse();
    for (const button of byId("function-table").querySelectorAll("th button")) {
      const isAscending = ["name", "module"].includes(column) !== isReversed;
      const direction = isAscending ? "ascending" : "descending";
      button.parentNode.setAttribute("aria-sort", button.value === column ? direction : "none");
    }
    this.#body.replaceChildren();
    this.#extend();
    byId("function-list").scrollTop = 0;
  }

  // Without a key that names a function, the first in the table is chosen.
  choose(key) {
    const { functions } = this.#selection.profile;
    this.#chosen = (key && functions.find((fn) => keyOf(fn) === key)) || this.#entries[0]?.fn;
    this.#body.querySelector(".chosen")?.classList.remove("chosen");
    const row = this.#body.rows[this.#chosenAt()];
    row?.classList.add("chosen");
    row?.scrollIntoView({ block: "nearest" });
    byId("relatives").replaceChildren(...(this.#chosen ? this.#describe(this.#chosen) : []));
  }

  step(step) {
    const at = this.#chosenAt() + step;
    if (at === this.#body.rows.length) this.#extend();
    if (this.#entries[at]) this.#onChoose(this.#entries[at].fn, true);
  }

  #chosenAt() {
    return this.#entries.findIndex(({ fn }) => fn === this.#chosen);
  }

  #extend() {
    const made = this.#body.rows.length;
    const { totalNs } = this.#selection;
    for (const { fn, self, total, uncertain } of this.#entries.slice(made, made + ROWS_AT_ONCE)) {
      const place = element("td", "words faint", placeOf(fn));
      place.title = sourceOf(fn) || fn.moduleLabel;
      const name = nameCell(fn, fn.name);
      if (uncertain) name.append(element("span", "faint", ` uncertain ${percent(uncertain, self)}`));
      const cells = [amountCell(self, totalNs), amountCell(total, totalNs), name];
      const row = element("tr", fn === this.#chosen ? "chosen" : "", ...cells, place);
      row.addEventListener("click", () => this.#onChoose(fn));
      this.#body.append(row);
    }
    const left = this.#entries.length - this.#body.rows.length;
    byId("more-functions").hidden = !left;
    byId("more-functions").textContent = `Show more (${left.toLocaleString("en")} left)`;
  }

  #describe(fn) {
    const selection = this.#selection;
    const times = timesIn(selection, fn);
    const amount = (ns) => `${duration(ns)} (${percent(ns, selection.totalNs)})`;
    return [
      aboutFunction(fn, [fn.moduleLabel, `self ${amount(times.self)}`, `total ${amount(times.total)}`]),
      ...tierTables(times),
      this.#relatives("callers", "Called by", neighboursOf(selection, fn, -1), times.total),
      this.#relatives("callees", "Calls", neighboursOf(selection, fn, 1), times.total),
    ];
  }

  #relatives(id, heading, neighbours, wholeNs) {
    const rows = neighbours.slice(0, ROWS_AT_ONCE).map(([fn, ns]) => {
      const link = element("button", "link", fn.name);
      link.addEventListener("click", () => this.#onChoose(fn));
      return element("tr", "", amountCell(ns, wholeNs), nameCell(fn, link));
    });
    const section = element("section", "", element("h2", "", heading));
    section.id = id;
    section.append(rows.length ? element("table", "listing", ...rows) : element("p", "faint", "nothing"));
    const left = neighbours.length - rows.length;
    if (left) section.append(element("p", "faint", `and ${left.toLocaleString("en")} with less time`));
    return section;
  }
}

function amountCell(ns, wholeNs) {
  const figures = [element("span", "faint", duration(ns)), " ", element("span", "", percent(ns, wholeNs))];
  const cell = element("td", "amount", ...(ns ? figures : []));
  cell.style.setProperty("--share", `${(100 * ns) / (wholeNs || 1)}%`);
  return cell;
}

function nameCell(fn, label) {
  // Interpreted only if it never ran compiled.
  const { paint } = fn.frames.find((frame) => frame.kind === "jit") ?? fn.frames[0];
  const cell = element("td", "words", swatch(paint), label);
  cell.title = fn.name;
  return cell;
}
