// Connects the controls to the graph.

function explore(profile) {
  const choices = fillThreadPicker(profile);
  const graph = new FlameGraph({
    onClick: zoom,
    onHover: (node, pointer) => showTooltip(node, root, pointer),
  });
  let root;

  function rebuild() {
    const { name, rows } = choices[byId("threads").selectedIndex];
    const shown = byId("by-thread").checked ? underThreads(rows) : rows;
    root = CallNode.root(name, shown, byId("inverted").checked);
    showLegend(rows);
    zoom(root);
    search();
  }

  function zoom(node) {
    graph.show(node);
    showDetails(node, root);
    showTooltip(null);
    byId("reset").disabled = node === root;
  }

  function search() {
    const query = byId("search").value;
    let matches = null;
    let outcome = "";
    try {
      if (query) matches = matchingFunctions(profile.functions, query);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      outcome = "not a valid regex";
    }
    if (matches) {
      const ns = timeWithin(root.rows, matches);
      outcome = ns ? `${percent(ns, root.ns)} matched` : "no match";
    }
    byId("matched").textContent = outcome;
    graph.highlight(matches);
  }

  for (const id of ["threads", "by-thread", "inverted"]) {
    byId(id).addEventListener("change", rebuild);
  }
  byId("search").addEventListener("input", search);
  byId("reset").addEventListener("click", () => zoom(root));
  addEventListener("keydown", (event) => {
    if (event.target === byId("search")) return;
    if (event.key === "Escape") zoom(root);
    // The browser's own search cannot see into a canvas.
    if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      byId("search").focus();
      byId("search").select();
    }
  });
  rebuild();
  return graph;
}

const data = JSON.parse(byId("profile").textContent);
const profile = loadProfile(data);
showHeader(data, profile.groups);
const graph = profile.rows.length ? explore(profile) : showEmpty();
// A canvas has no elements, so this is how a program that drives the page finds a frame.
window.tidprof = { frames: () => graph?.frames() ?? [] };
