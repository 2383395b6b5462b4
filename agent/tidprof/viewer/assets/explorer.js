// Keeps every part of the page in step with the state.

const VIEWS = ["graph", "functions", "quality"];
const CHECKBOXES = { inverted: "inverted", byThread: "by-thread", allFrames: "all-frames" };
const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

class Explorer {
  state = stateFromUrl();
  graph = new FlameGraph({
    onClick: (node) => this.zoom(node),
    onHover: (node, pointer) => showTooltip(node && describe(node), pointer),
    onCursor: showDetails,
  });
  functions = new FunctionTable({
    onChoose: (fn, isSmallStep) => this.change({ fn: keyOf(fn) }, isSmallStep),
    onSort: (sort) => this.change({ sort }),
  });
  #data;
  #profile;
  #choices;
  #activity = null;
  #stages = new Map();

  constructor(data, profile) {
    this.#data = data;
    this.#profile = profile;
    this.#choices = fillThreadPicker(profile);
    if (profile.ticks.row.length) {
      this.#activity = new Activity(profile, {
        onRange: (range, isSmallStep) => this.change({ range: rangeText(range) }, isSmallStep),
        onThread: (key) => this.change({ thread: key === this.state.thread ? "" : key, zoom: "" }),
      });
    }
    byId("interpreter").hidden = !profile.frames.some((frame) => frame.hidden);
    this.#listen();
    this.#render();
  }

  get view() {
    return VIEWS.includes(this.state.view) ? this.state.view : VIEWS[0];
  }

  change(changes, isSmallStep = false) {
    Object.assign(this.state, changes);
    stateToUrl(this.state, isSmallStep);
    this.#render();
  }

  zoom(node) {
    this.change({ zoom: node.path.join(".") });
  }

  #listen() {
    const on = (id, type, changes, isSmallStep) => (
      byId(id).addEventListener(type, ({ target }) => this.change(changes(target), isSmallStep))
    );
    on("threads", "change", (picker) => ({ thread: this.#choices[picker.selectedIndex].key, zoom: "" }));
    on("search", "input", ({ value }) => ({ search: value }), true);
    on("reset", "click", () => ({ zoom: "" }));
    on("theme", "click", () => ({ theme: theme() === "dark" ? "light" : "dark" }), true);
    on("fold-activity", "click", () => ({ hideActivity: !this.state.hideActivity }), true);
    for (const view of VIEWS) on(`show-${view}`, "click", () => ({ view }));
    for (const [name, id] of Object.entries(CHECKBOXES)) {
      // Each makes another tree, in which the zoom's path means something else.
      on(id, "change", ({ checked }) => ({ [name]: checked, zoom: "" }));
    }
    SYSTEM_IS_DARK.addEventListener("change", () => this.#render());
    addEventListener("hashchange", () => {
      this.state = stateFromUrl();
      this.#render();
    });
  }

  // Runs `work` only if its inputs differ from last time, and returns its latest result.
  #stage(name, inputs, work) {
    const last = this.#stages.get(name);
    if (last?.inputs.every((input, at) => input === inputs[at])) return last.result;
    const result = work();
    this.#stages.set(name, { inputs, result });
    return result;
  }

  #render() {
    const { state, view } = this;
    const choice = this.#choices.find(({ key }) => key === state.thread)
      ?? this.#choices.find(({ plainKey }) => plainKey === state.thread)
      ?? this.#choices[0];
    const range = this.#activity && parseRange(state.range, this.#profile.endNs);
    const { tracks } = choice;
    const { allFrames } = state;
    const byThread = state.byThread && view === "graph";
    applyTheme(state.theme);
    this.#showControls(choice);
    this.#stage("activity", [choice, state.range, theme()], () => this.#activity?.show(tracks, range));
    if (view === "quality") return this.#stage("quality", [], () => showQualityView(this.#data));

    const selection = this.#stage("select", [choice, state.range, byThread, allFrames], () => (
      select(this.#profile, { tracks, range, byThread, allFrames })
    ));
    const matches = this.#stage("search", [selection, state.search], () => (
      search(selection, state.search)
    ));
    byId("nothing").hidden = selection.rows.length > 0;
    if (view === "graph") return this.#showGraph(choice.name, selection, matches);
    const listing = [selection, matches, state.sort, theme()];
    this.#stage("list", listing, () => this.functions.list(selection, matches, state.sort));
    this.#stage("choose", [...listing, state.fn], () => this.functions.choose(state.fn));
  }

  #showGraph(name, selection, matches) {
    const { inverted, zoom } = this.state;
    const root = this.#stage("tree", [selection, inverted], () => (
      CallNode.root(name, selection, inverted)
    ));
    const focus = root.descend(zoom.split("."));
    this.#stage("legend", [selection, theme()], () => showLegend(selection));
    this.#stage("paint", [matches, theme()], () => this.graph.highlight(matches));
    this.#stage("zoom", [focus], () => {
      this.graph.show(focus);
      showDetails(focus);
      byId("reset").disabled = focus === root;
    });
  }

  #showControls(choice) {
    const { state } = this;
    document.body.dataset.view = this.view;
    for (const view of VIEWS) {
      byId(`${view}-view`).hidden = view !== this.view;
      byId(`show-${view}`).setAttribute("aria-pressed", view === this.view);
    }
    for (const [name, id] of Object.entries(CHECKBOXES)) byId(id).checked = state[name];
    byId("threads").selectedIndex = this.#choices.indexOf(choice);
    if (byId("search").value !== state.search) byId("search").value = state.search;
    byId("fold-activity").setAttribute("aria-expanded", !state.hideActivity);
    byId("timeline").hidden = state.hideActivity;
    showTooltip(null);
  }
}

function applyTheme(chosen) {
  const isDark = chosen === "dark" || (chosen !== "light" && SYSTEM_IS_DARK.matches);
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light" : "Dark";
}
