// The thread picker.

// Returns a choice {key, name, tracks} for each option, in the picker's order. The first is all.
// Its `plainKey` is without the process's subject and the mark of a main thread, as people type it.
function fillThreadPicker(profile) {
  const picker = byId("threads");
  const whole = timeOf(profile.tracks);
  const choices = [];
  const offer = (parent, label, key, plainKey, name, tracks) => {
    parent.append(element("option", "", `${label} · ${percent(timeOf(tracks), whole)}`));
    choices.push({ key, plainKey, name, tracks });
  };
  offer(picker, "All threads", "", "", "all", profile.tracks);

  const processes = new Map();
  for (const group of profile.groups) remembered(processes, group.process, () => []).push(group);
  for (const [process, groups] of processes) {
    const section = element("optgroup");
    section.label = process;
    if (processes.size > 1 && groups.length > 1) {
      const tracks = groups.flatMap((group) => group.tracks);
      offer(section, `All of ${process}`, threadKey(process), threadKey(groups[0].plain[0]), process, tracks);
    }
    for (const { name, plain, label, tracks } of groups) {
      offer(section, label, threadKey(process, name), threadKey(...plain), label, tracks);
      if (tracks.length === 1) continue;
      for (const track of tracks) {
        const plainKey = threadKey(...plain, track.tid);
        offer(section, `\u2003${track.label}`, trackKey(track), plainKey, track.label, [track]);
      }
    }
    picker.append(section);
  }
  return choices;
}

// Names may hold the separator.
function threadKey(...parts) {
  return parts.map((part) => String(part).replace(/[\\*]/g, "\\$&")).join("*");
}

function trackKey({ group, tid }) {
  return threadKey(group.process, group.name, ...(group.tracks.length > 1 ? [tid] : []));
}
