// Everything around the graph: title, legend and messages.

// More process names than this would crowd out the rest of the title.
const MAX_TITLE_NAMES = 3;

function showHeader(data, groups) {
  // Other tools' profiles may name no process.
  const distinct = (nameOf) => [...new Set(groups.map(nameOf))].filter((n) => n !== "[no name]");
  // Several subjects would leave no room for the rest.
  const withSubjects = distinct((group) => group.process);
  const names = withSubjects.length > 1 ? distinct((group) => group.plain[0]) : withSubjects;
  if (names.length) {
    const more = names.length - MAX_TITLE_NAMES;
    const title = names.slice(0, MAX_TITLE_NAMES).join(", ") + (more > 0 ? ` and ${more} more` : "");
    byId("title").textContent = title;
    document.title = `${title} · tidprof`;
  }
  const style = { dateStyle: "medium", timeStyle: "long" };
  const started = new Date(data.startMs).toLocaleString([], style);
  // Folded stacks do not say when they were recorded.
  byId("headline").textContent = data.startMs ? `${data.headline} · ${started}` : data.headline;
}

function showLegend(selection) {
  const sums = timeByPaint(selection);
  const { frames } = selection.profile;
  const used = new Set(frames.map((frame) => frame.paint));
  if (frames.some((frame) => !frame.fn.named)) used.add("unnamed");
  const paints = [...LEAF_PAINTS, "unnamed", "cut"].filter((paint) => used.has(paint));
  byId("legend").replaceChildren(...[...paints, "narrow"].map((paint) => {
    const entry = element("li", "", swatch(paint), `${PAINTS[paint].label} `);
    if (sums.has(paint)) {
      entry.append(element("span", "faint", percent(sums.get(paint), selection.totalNs)));
      entry.title = paint === "cut" ? "Share of time in cut stacks" : "Share of self time";
    }
    return entry;
  }));
}

// Returns the matching functions, or null if there is no valid query.
function search(selection, query) {
  let matches = null;
  let outcome = "";
  try {
    if (query) matches = matchingFunctions(selection.profile.functions, query);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    outcome = "not a valid regex";
  }
  if (matches) {
    const ns = timeWithin(selection, matches);
    outcome = ns ? `${percent(ns, selection.totalNs)} matched` : "no match";
  }
  byId("matched").textContent = outcome;
  return matches;
}

function showEmpty(mode) {
  byId("empty").hidden = false;
  byId(mode === "off-cpu" ? "never-waited" : "never-ran").hidden = false;
  for (const id of ["controls", "graph-view"]) byId(id).hidden = true;
}
