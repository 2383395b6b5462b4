// How far the profile can be trusted: a line and notes in the header, and a view by thread.

// The rest are quieter still; the JSON summary lists them all.
const MAX_QUALITY_ROWS = 500;

function showQualityLine(data) {
  for (const { text, poor } of data.quality ?? []) {
    byId("quality").append(element("li", poor ? "poor" : "", text));
  }
  const notes = notesOf(data);
  const panel = byId("notes");
  panel.hidden = !notes.length;
  panel.querySelector("summary").replaceChildren(
    `${plural(notes.length, "note")} on this profile`,
    element("span", "first-note", `: ${notes[0]}`),
  );
  panel.querySelector("ul").append(...notes.map((note) => element("li", "", note)));
}

function notesOf({ notes, problems }) {
  return problems ? [...notes, `Problems: ${problems}`] : notes;
}

function showQualityView(data) {
  const share = (part, whole) => (whole ? percent(part, whole) : "");
  const any = (field) => data.threadQuality.some((thread) => thread[field]);
  const columns = [
    ["thread", (t) => namesakesLabel(t.name, t.count)],
    ["process", (t) => t.process],
    ["samples", (t) => t.samples.toLocaleString("en")],
    any("waitedNs") && ["waiting", (t) => duration(t.waitedNs)],
    data.mode !== "off-cpu" && ["sampled CPU", (t) => duration(t.onCpuNs)],
    any("accountedNs") && ["accounted CPU", (t) => duration(t.accountedNs)],
    ["whole stacks", (t) => share(t.whole, t.samples)],
    ["frame-pointer steps", (t) => share(t.stepped, t.samples)],
    ["named frames", (t) => share(t.named, t.frames)],
    any("cuts") && ["cut", (t) => t.cuts],
  ].filter(Boolean);
  const threads = data.threadQuality.slice(0, MAX_QUALITY_ROWS);
  byId("thread-quality").replaceChildren(table(
    columns.map(([heading]) => heading),
    threads.map((thread) => columns.map(([, text]) => text(thread))),
  ));
  const left = data.threadQuality.length - threads.length;
  byId("quality-facts").replaceChildren(...[
    left && `${plural(left, "quieter thread name")} not listed.`,
    data.sources.length && `Names came from: ${data.sources.join(", ")}.`,
    ...notesOf(data),
  ].filter(Boolean).map((text) => element("li", "", text)));
}
