// Everything around the graph: header, thread picker and legend.

// More process names than this would crowd out the rest of the title.
const MAX_TITLE_NAMES = 3;

function showHeader(data, groups) {
  const names = [...new Set(groups.map((group) => group.process))];
  if (names.length) {
    const more = names.length - MAX_TITLE_NAMES;
    const title = names.slice(0, MAX_TITLE_NAMES).join(", ") + (more > 0 ? ` and ${more} more` : "");
    byId("title").textContent = title;
    document.title = `${title} · tidprof`;
  }
  const style = { dateStyle: "medium", timeStyle: "long" };
  const started = new Date(data.startMs).toLocaleString([], style);
  byId("headline").textContent = `${data.headline} · ${started}`;
  for (const { text, poor } of data.quality) {
    byId("quality").append(element("li", poor ? "poor" : "", text));
  }

  const notes = data.problems ? [...data.notes, `Problems: ${data.problems}`] : data.notes;
  const panel = byId("notes");
  panel.hidden = !notes.length;
  panel.querySelector("summary").textContent = `${plural(notes.length, "note")} on this profile`;
  panel.querySelector("ul").append(...notes.map((note) => element("li", "", note)));
}

// Returns a choice {name, rows} for each option, in the picker's order.
function fillThreadPicker(profile) {
  const picker = byId("threads");
  const whole = timeOf(profile.rows);
  const choices = [];
  const offer = (parent, label, name, rows) => {
    parent.append(element("option", "", `${label} · ${percent(timeOf(rows), whole)}`));
    choices.push({ name, rows });
  };
  offer(picker, "All threads", "all", profile.rows);

  const processes = new Map();
  for (const group of profile.groups) {
    if (!processes.has(group.process)) processes.set(group.process, []);
    processes.get(group.process).push(group);
  }
  for (const [process, groups] of processes) {
    const section = element("optgroup");
    section.label = process;
    if (processes.size > 1 && groups.length > 1) {
      offer(section, `All of ${process}`, process, groups.flatMap((group) => group.rows));
    }
    for (const { name, label, threads, rows } of groups) {
      offer(section, label, label, rows);
      if (threads.length === 1) continue;
      for (const thread of threads) {
        const single = `${name} (tid ${thread.tid})`;
        offer(section, `\u2003${single}`, single, thread.rows);
      }
    }
    picker.append(section);
  }
  return choices;
}

function showLegend(rows) {
  const sums = timeByKind(rows);
  const whole = timeOf(rows);
  const keys = ["native", "kernel", "jit", "interpreted", "unnamed", "cut"];
  if (sums.has("waiting")) keys.unshift("waiting");
  byId("legend").replaceChildren(...keys.map((key) => {
    const share = element("span", "faint", percent(sums.get(key) ?? 0, whole));
    const entry = element("li", "", swatch(key), `${KINDS[key]?.label ?? key} `, share);
    entry.title = key === "cut" ? "Share of time in cut stacks" : "Share of self time";
    return entry;
  }), element("li", "", swatch("narrow"), "too narrow to draw"));
}

function showEmpty() {
  byId("empty").hidden = false;
  for (const id of ["controls", "scroller", "footer"]) byId(id).hidden = true;
}
