// The thread picker.

class ThreadPicker {
  #profile;
  // For each option, {key, name, tracks}. The first is all. Its `plainKey` is without the process's
  // subject and the mark of a main thread, as people type it.
  #choices = [];

  constructor(profile, onPick) {
    this.#profile = profile;
    const picker = byId("threads");
    const offer = (parent, label, key, plainKey, name, tracks) => {
      const option = parent.appendChild(element("option"));
      this.#choices.push({ key, plainKey, name, tracks, label, option });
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
    picker.addEventListener("change", () => onPick(this.#choices[picker.selectedIndex].key));
  }

  pick(wanted) {
    const choice = this.#choices.find(({ key }) => key === wanted)
      ?? this.#choices.find(({ plainKey }) => plainKey === wanted)
      ?? this.#choices[0];
    choice.option.selected = true;
    return choice;
  }

  // Of the time that all threads on show spent in the range. A comparison has one for each side.
  showShares(range, hideIdle) {
    const { tracks, rows, sizes } = this.#profile;
    const { ns } = weightsWithin(this.#profile, range);
    const sides = (sizes ?? [0]).map(() => new Float64Array(tracks.length));
    ns.forEach((own, row) => (sides[rows.side[row]][rows.track[row]] += own));
    const isShown = (track) => !(hideIdle && track.idle);
    const sum = (times, some) => some.filter(isShown).reduce((total, { index }) => total + times[index], 0);
    const wholes = sides.map((times) => sum(times, tracks));
    for (const { option, label, tracks: own } of this.#choices) {
      const shares = sides.map((times, side) => percent(sum(times, own), wholes[side]));
      option.textContent = `${label} · ${own.some(isShown) ? shares.join(" → ") : "idle"}`;
    }
  }
}

// Names may hold the separator.
function threadKey(...parts) {
  return parts.map((part) => String(part).replace(/[\\*]/g, "\\$&")).join("*");
}

function trackKey({ group, tid }) {
  return threadKey(group.process, group.name, ...(group.tracks.length > 1 ? [tid] : []));
}
