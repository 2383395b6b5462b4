// Keeps every part of the page in step with the state.

const CHECKBOXES = { inverted: "inverted", byThread: "by-thread", allFrames: "all-frames", hideIdle: "hide-idle" };

class Explorer {
  state = stateFromUrl();
  graph = new FlameGraph({
    onClick: (node) => this.zoom(node),
    onHover: (node, pointer) => showTooltip(node && describe(node), pointer),
    onCursor: showDetails,
  });
  functions;
  #data;
  #profile;
  #views;
  #threads;
  #activity = null;
  #stages = new Map();

  constructor(data, profile) {
    this.#data = data;
    this.#profile = profile;
    this.#views = profile.sizes ? ["graph", "functions"] : ["graph", "functions", "quality"];
    this.functions = new FunctionTable(profile, {
      onChoose: (fn, isSmallStep) => this.choose(fn, isSmallStep),
      onSort: (sort) => this.change({ sort }),
    });
    this.#threads = new ThreadPicker(profile, (thread) => this.change({ thread, zoom: "" }));
    if (profile.ticks.row.length) {
      this.#activity = new Activity(data, profile, {
        onRange: (range, isSmallStep) => this.change({ range: rangeText(range) }, isSmallStep),
        onThread: (key) => this.change({ thread: key === this.state.thread ? "" : key, zoom: "" }),
      });
    }
    byId("interpreter").hidden = !profile.frames.some((frame) => frame.hidden);
    byId("idle").hidden = !profile.tracks.some((track) => track.idle);
    byId("show-quality").hidden = !this.#views.includes("quality");
    this.#listen();
    this.#render();
  }

  get view() {
    return this.#views.includes(this.state.view) ? this.state.view : this.#views[0];
  }

  change(changes, isSmallStep = false) {
    Object.assign(this.state, changes);
    recordStep(this.state, Object.keys(changes), isSmallStep);
    this.#render();
  }

  zoom(node) {
    this.change({ zoom: node.path.join(".") });
  }

  // Shows a function in the table, from which a search must not keep it.
  choose(fn, isSmallStep) {
    const isHidden = this.#latest("search")?.has(fn) === false;
    this.change({ view: "functions", fn: keyOf(fn), search: isHidden ? "" : this.state.search }, isSmallStep);
  }

  // Widest first, wherever they are. The zoom follows if it must.
  stepMatch(step) {
    const [root, matches] = [this.#latest("tree"), this.#latest("search")];
    const found = this.#stage("found", [root, matches], () => (matches ? matchingNodes(root, matches) : []));
    const at = found.indexOf(this.graph.cursor);
    const node = at < 0 ? found[0] : found.at((at + step) % found.length);
    if (!node) return;
    const focus = focusShowing(node, this.graph.focus);
    if (focus !== this.graph.focus) this.change({ zoom: focus.path.join(".") }, true);
    this.graph.moveTo(node);
  }

  #listen() {
    const on = (id, type, changes, isSmallStep) => (
      byId(id).addEventListener(type, ({ target }) => this.change(changes(target), isSmallStep))
    );
    on("search", "input", ({ value }) => ({ search: value }), true);
    on("reset", "click", () => ({ zoom: "" }));
    on("theme", "click", () => ({ theme: otherTheme() }));
    on("fold-activity", "click", () => ({ hideActivity: !this.state.hideActivity }));
    for (const view of this.#views) on(`show-${view}`, "click", () => ({ view }));
    for (const [name, id] of Object.entries(CHECKBOXES)) {
      // Each makes another tree, in which the zoom's path means something else.
      on(id, "change", ({ checked }) => ({ [name]: checked, zoom: "" }));
    }
    byId("next-match").addEventListener("click", () => this.stepMatch(1));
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

  #latest(name) {
    return this.#stages.get(name)?.result;
  }

  #render() {
    const { state, view } = this;
    const profile = this.#profile;
    const choice = this.#threads.pick(state.thread);
    const asked = this.#activity && parseRange(state.range, profile.endNs);
    const range = asked && snapped(profile, asked);
    const { allFrames, hideIdle } = state;
    const tracks = choice.tracks.filter((track) => !(hideIdle && track.idle));
    const byThread = state.byThread && view === "graph";
    applyTheme(state.theme);
    this.#showControls();
    this.#stage("shares", [state.range, hideIdle], () => this.#threads.showShares(range, hideIdle));
    this.#stage("activity", [choice, state.range, hideIdle, theme()], () => (
      this.#activity?.show(choice.tracks, asked, hideIdle)
    ));
    if (view === "quality") return this.#stage("quality", [], () => showQualityView(this.#data));

    const selection = this.#stage("select", [choice, state.range, byThread, allFrames, hideIdle], () => (
      select(profile, { tracks, range, byThread, allFrames })
    ));
    const matches = this.#stage("search", [state.search], () => (
      matchingFunctions(profile.functions, state.search)
    ));
    byId("nothing").hidden = selection.rows.length > 0 || !tracks.length;
    byId("all-idle").hidden = tracks.length > 0;
    const focus = view === "graph" ? this.#showGraph(choice.name, selection, matches) : null;
    this.#stage("outcome", [selection, state.search, focus], () => (
      showOutcome(selection, state.search, matches, focus)
    ));
    if (focus) return;
    const listing = [selection, matches, state.sort, theme()];
    this.#stage("list", listing, () => this.functions.list(selection, matches, state.sort));
    this.#stage("choose", [...listing, state.fn], () => this.functions.choose(state.fn));
  }

  // Returns the node that is zoomed to.
  #showGraph(name, selection, matches) {
    const { inverted, zoom } = this.state;
    const root = this.#stage("tree", [selection, inverted], () => {
      const made = CallNode.root(name, selection, inverted);
      if (selection.sides) judgeTree(made);
      return made;
    });
    const focus = root.descend(zoom.split("."));
    this.#stage("legend", [selection, theme()], () => showLegend(selection));
    this.#stage("paint", [matches, theme()], () => this.graph.highlight(matches));
    this.#stage("zoom", [focus], () => {
      this.graph.show(focus);
      showDetails(focus);
      byId("reset").disabled = focus === root;
    });
    return focus;
  }

  #showControls() {
    const { state } = this;
    document.body.dataset.view = this.view;
    for (const view of this.#views) {
      byId(`${view}-view`).hidden = view !== this.view;
      byId(`show-${view}`).setAttribute("aria-pressed", view === this.view);
    }
    for (const [name, id] of Object.entries(CHECKBOXES)) byId(id).checked = state[name];
    if (byId("search").value !== state.search) byId("search").value = state.search;
    byId("fold-activity").setAttribute("aria-expanded", !state.hideActivity);
    byId("timeline").hidden = state.hideActivity;
    showTooltip(null);
  }
}
