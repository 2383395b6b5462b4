// Everything around the graph: title, legend and messages.

// More process names than this would crowd out the rest of the title.
const MAX_TITLE_NAMES = 3;

function showHeader(data, groups) {
  // Other tools' profiles may name no process.
  const distinct = (nameOf) => [...new Set(groups.map(nameOf))].filter((n) => n !== "[no name]");
  // Several subjects would leave no room for the rest.
  const withSubjects = distinct((group) => group.process);
  const names = withSubjects.length > 1 ? distinct((group) => group.plain[0]) : withSubjects;
  const more = names.length - MAX_TITLE_NAMES;
  const title = data.title || names.slice(0, MAX_TITLE_NAMES).join(", ") + (more > 0 ? ` and ${more} more` : "");
  if (title) {
    byId("title").textContent = title;
    document.title = `${title} · tidprof`;
  }
  // Folded stacks do not say when they were recorded, and the service gives its period below.
  const started = data.startMs && !data.link ? ` · ${dateAndTime(data.startMs)} UTC` : "";
  byId("headline").textContent = data.totalChange ?? data.headline + started;
  byId("captions").hidden = !data.captions;
  byId("captions").append(...(data.captions ?? []).map((caption) => element("li", "", caption)));
}

function showLegend(selection) {
  const sums = selection.sides ? new Map() : timeByPaint(selection);
  const { frames } = selection.profile;
  const used = new Set(frames.map((frame) => frame.paint));
  if (frames.some((frame) => !frame.fn.named)) used.add("unnamed");
  const kinds = [...LEAF_PAINTS, "unnamed", "cut"].filter((paint) => used.has(paint));
  const paints = selection.sides ? ["grown", "shrunk", "noise"] : kinds;
  byId("legend").replaceChildren(...[...paints, "narrow"].map((paint) => {
    const entry = element("li", "", swatch(paint), `${PAINTS[paint].label} `);
    if (sums.has(paint)) {
      entry.append(element("span", "faint", percent(sums.get(paint), selection.totalNs)));
      entry.title = paint === "cut" ? "Share of time in cut stacks" : "Share of self time";
    }
    return entry;
  }));
}

function showEmpty({ mode, link }) {
  byId("empty").hidden = false;
  const ofRecording = mode === "off-cpu" ? "never-waited" : "never-ran";
  byId(link ? "never-then" : ofRecording).hidden = false;
  for (const id of ["controls", "graph-view"]) byId(id).hidden = true;
}
