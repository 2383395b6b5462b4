// The keyboard. The dialog in profile.html lists these keys.

const BUTTON_KEYS = new Map([
  ["1", "show-graph"],
  ["2", "show-functions"],
  ["3", "show-quality"],
  ["i", "inverted"],
  ["t", "by-thread"],
  ["m", "all-frames"],
  ["h", "hide-idle"],
  ["[", "earlier"],
  ["]", "later"],
  ["a", "fold-activity"],
  ["d", "theme"],
  ["?", "show-keys"],
]);

// A page with no samples has no explorer, and only its links work.
function listenToKeys(explorer) {
  const { graph, functions } = explorer ?? {};
  const everywhere = new Map([
    ["/", () => byId("search").focus()],
    ["r", () => {
      explorer.change({ hideActivity: false });
      byId("plot").focus();
    }],
    ["Escape", () => stepBack(explorer)],
  ]);
  const byView = {
    graph: new Map([
      ["ArrowUp", () => graph.stepDepth(-1)],
      ["ArrowDown", () => graph.stepDepth(1)],
      ["ArrowLeft", () => graph.stepAcross(-1)],
      ["ArrowRight", () => graph.stepAcross(1)],
      ["n", () => explorer.stepMatch(1)],
      ["N", () => explorer.stepMatch(-1)],
      ["Enter", () => explorer.zoom(graph.cursor)],
      ["c", () => {
        const { parent, fn } = graph.cursor;
        if (parent) explorer.choose(fn);
        else explorer.change({ view: "functions", fn: "" });
      }],
    ]),
    functions: new Map([
      ["ArrowUp", () => functions.step(-1)],
      ["ArrowDown", () => functions.step(1)],
    ]),
  };

  function actionFor({ key, target, ctrlKey, metaKey, altKey }) {
    if (target === byId("search")) {
      if (key === "Escape" && !target.value) return () => target.blur();
      return key === "Enter" && (() => {
        target.blur();
        byView[explorer.view]?.get("n")?.();
      });
    }
    if (target.closest("form")) return null;
    // The browser's own search cannot see into a canvas.
    if (ctrlKey || metaKey || altKey) {
      return key === "f" && !altKey && explorer?.view === "graph" && everywhere.get("/");
    }
    if (target.matches("select") && !["/", "Escape"].includes(key)) return null;
    if (key === "Enter" && target.matches("a, button, summary")) return null;
    const button = byId(BUTTON_KEYS.get(key));
    if (button?.offsetParent) return () => button.click();
    if (!explorer) return null;
    const ofView = byView[explorer.view]?.get(key);
    // Enter should next go to the frame, not to the button that was last clicked.
    return everywhere.get(key) ?? (ofView && (() => {
      target.blur();
      ofView();
    }));
  }

  addEventListener("keydown", (event) => {
    const action = !event.defaultPrevented && !byId("keys").open && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
  byId("search").addEventListener("focus", ({ target }) => target.select());
  byId("show-keys").addEventListener("click", () => byId("keys").showModal());
  byId("keys").addEventListener("click", () => byId("keys").close());
}

// Undoes one thing at a time, the narrowest first.
function stepBack(explorer) {
  const fields = [explorer.view === "graph" && "zoom", "search", "range", "thread"];
  const field = fields.find((name) => name && explorer.state[name]);
  if (field) explorer.change({ [field]: "" });
}
