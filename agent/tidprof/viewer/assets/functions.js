// The table of functions.

// Rows are made this many at a time: a table of them all would take seconds to lay out.
const ROWS_AT_ONCE = 200;

const compareText = new Intl.Collator("en").compare;
const largest = (amountOf) => (a, b) => amountOf(b) - amountOf(a);

// A column has the key by which the URL sorts by it, and makes the cell of an entry.
const NAME_COLUMN = {
  key: "name",
  heading: "Function",
  style: "words",
  order: (a, b) => compareText(a.fn.name, b.fn.name),
  cell({ fn, self, uncertain }) {
    const cell = nameCell(fn, fn.name);
    if (uncertain) cell.append(element("span", "faint", ` uncertain ${percent(uncertain, self)}`));
    return cell;
  },
};
const PLACE_COLUMN = {
  key: "module",
  heading: "Module or first line",
  hint: "A script's file and the line at which the function starts",
  style: "words place",
  order: (a, b) => compareText(placeOf(a.fn), placeOf(b.fn)),
  cell: ({ fn }) => titled(element("td", "words place faint", placeOf(fn)), sourceOf(fn) || fn.moduleLabel),
};
const PARTS = { self: "Time in the function itself", total: "Time in the function and all it calls" };

function timeColumn(part) {
  return {
    key: part,
    heading: part === "self" ? "Self" : "Total",
    hint: PARTS[part],
    style: "amount",
    order: (a, b) => b[part] - a[part] || b.self + b.total - a.self - a.total,
    cell: (entry, { totalNs }) => amountCell(entry[part], totalNs),
  };
}

const STATE_COLUMN = {
  key: "waiting",
  heading: "Its self time was",
  style: "words states",
  order: largest(({ self, states }) => self - (states?.get(ON_CPU) ?? 0)),
  cell({ self, states }) {
    // What would round to 0% is only clutter.
    const parts = [...states ?? []].filter(([, ns]) => 200 * ns > self).sort((a, b) => b[1] - a[1]);
    const text = parts.map(([state, ns]) => `${state} ${Math.round((100 * ns) / self)}%`).join(", ");
    return titled(element("td", "words states", text), text);
  },
};

// Before, after and the change. Real changes come first.
function changeColumns(part) {
  const title = part === "self" ? "Self" : "Total";
  const sides = ["before", "after"].map((name, side) => ({
    key: `${part}-${name}`,
    heading: side ? name : `${title} ${name}`,
    hint: PARTS[part],
    style: `amount of-${part}`,
    order: largest(({ change }) => change[part].ns[side]),
    cell: ({ change }, selection) => amountCell(change[part].ns[side], selection.sides[side].totalNs, `of-${part}`),
  }));
  const isReal = ({ change }) => change[part].isReal || (part === "self" && change.total.isReal);
  const size = (which) => largest(({ change }) => Math.abs(change[which].points));
  return [...sides, {
    key: part,
    heading: "change",
    hint: "In percentage points. ~ marks sampling noise",
    style: `change of-${part}`,
    order: (a, b) => isReal(b) - isReal(a) || size(part)(a, b) || size("total")(a, b),
    cell: ({ change }) => element("td", `change of-${part} ${paintOfChange(change[part])}`, changeText(change[part])),
  }];
}

function columnsFor({ sizes, frames }) {
  if (sizes) return [...changeColumns("self"), ...changeColumns("total"), NAME_COLUMN, PLACE_COLUMN];
  const hasWaits = frames.some((frame) => frame.kind === "waiting");
  return [timeColumn("self"), timeColumn("total"), NAME_COLUMN, ...(hasWaits ? [STATE_COLUMN] : []), PLACE_COLUMN];
}

function placeOf(fn) {
  const isScript = ["jit", "interpreted"].includes(fn.frames[0].kind);
  return (isScript && sourceOf({ file: baseName(fn.file), line: fn.line })) || fn.moduleLabel;
}

// A cut is no code, but its row is how the stacks under it are found.
function isListed(fn) {
  return isCode(fn) || (fn.frames[0].kind === "cut" && !document.body.dataset.compares);
}

class FunctionTable {
  #body = byId("function-rows");
  #times = new WeakMap();
  #columns;
  #onChoose;
  #selection;
  #sort;
  #entries = [];
  #chosen = null;

  constructor(profile, { onChoose, onSort }) {
    this.#onChoose = onChoose;
    this.#columns = columnsFor(profile);
    byId("function-headings").append(...this.#columns.map(({ key, heading, hint, style }) => {
      const button = titled(element("button", "", heading), hint ?? "");
      button.value = key;
      button.addEventListener("click", () => onSort(this.#sort === key ? `-${key}` : key));
      return element("th", style, button);
    }));
    byId("more-functions").addEventListener("click", () => this.#extend());
  }

  list(selection, matches, sort) {
    const named = (key) => this.#columns.find((column) => column.key === key.replace(/^-/, ""));
    this.#sort = named(sort) ? sort : "self";
    this.#selection = selection;
    const column = named(this.#sort);
    const isReversed = column.key !== this.#sort;
    const { self, total, uncertain, states } = remembered(this.#times, selection, () => timesOfAll(selection));
    const changes = selection.sides && functionChanges(selection);
    this.#entries = selection.profile.functions
      .filter((fn) => total[fn.index] && (matches?.has(fn) ?? true) && isListed(fn))
      .map((fn) => ({
        fn,
        self: self[fn.index],
        total: total[fn.index],
        uncertain: uncertain[fn.index],
        states: states[fn.index],
        change: changes?.get(fn),
      }))
      .sort(column.order);
    if (isReversed) this.#entries.reverse();
    const direction = [NAME_COLUMN, PLACE_COLUMN].includes(column) !== isReversed ? "ascending" : "descending";
    this.#columns.forEach((each, at) => (
      byId("function-headings").cells[at].setAttribute("aria-sort", each === column ? direction : "none")
    ));
    this.#body.replaceChildren();
    this.#extend();
    byId("function-list").scrollTop = 0;
  }

  // Unless the key names a function that the filters have left in the table, the first is chosen.
  choose(key) {
    this.#chosen = (key && this.#entries.find(({ fn }) => keyOf(fn) === key)?.fn) || this.#entries[0]?.fn;
    this.#body.querySelector(".chosen")?.classList.remove("chosen");
    const row = this.#body.rows[this.#chosenAt()];
    row?.classList.add("chosen");
    row?.scrollIntoView({ block: "nearest" });
    const parts = this.#chosen ? describeFunction(this.#selection, this.#chosen, this.#onChoose) : [];
    byId("relatives").replaceChildren(...parts);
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
    for (const entry of this.#entries.slice(made, made + ROWS_AT_ONCE)) {
      const cells = this.#columns.map((column) => column.cell(entry, this.#selection));
      const row = element("tr", entry.fn === this.#chosen ? "chosen" : "", ...cells);
      row.addEventListener("click", () => this.#onChoose(entry.fn));
      this.#body.append(row);
    }
    const left = this.#entries.length - this.#body.rows.length;
    byId("more-functions").hidden = !left;
    byId("more-functions").textContent = `Show more (${left.toLocaleString("en")} left)`;
  }
}

function amountCell(ns, wholeNs, style = "") {
  const figures = [element("span", "faint", duration(ns)), " ", element("span", "", percent(ns, wholeNs))];
  const cell = element("td", `amount ${style}`, ...(ns ? figures : []));
  cell.style.setProperty("--share", `${(100 * ns) / (wholeNs || 1)}%`);
  return cell;
}

function nameCell(fn, label) {
  // Interpreted only if it never ran compiled.
  const { paint } = fn.frames.find((frame) => frame.kind === "jit") ?? fn.frames[0];
  return titled(element("td", "words", swatch(paint), label), fn.name);
}
