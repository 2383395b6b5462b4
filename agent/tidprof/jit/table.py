"""The entries that no later entry has overwritten, in bounded memory."""

from bisect import bisect_right

import numpy as np

from tidprof.jit.ranges import END, ORDER, START, Cover, Entries, Entry, survivors

# A change copies the blocks that it touches. This size balances one entry against a batch.
BLOCK_ENTRIES = 8192
# Holds 700,000 perf map lines or 300,000 jitdump records: several times a large server's code.
MAX_TABLE_BYTES = 16 << 20


class EntryTable:
    """Finds the newest entry for an address."""

    def __init__(self, fields: int) -> None:
        self.capacity = MAX_TABLE_BYTES // (8 * fields)
        self.count = 0
        # Entries with a lower ORDER were dropped for lack of room.
        self.forgotten_before = 0
        self._blocks: list[Entries] = []
        self._firsts: list[int] = []

    def at(self, address: int) -> Entry | None:
        if (index := bisect_right(self._firsts, address)) == 0:
            return None
        block = self._blocks[index - 1]
        entry: Entry = block[:, block[START].searchsorted(address, "right") - 1].tolist()
        return entry if address < entry[END] else None

    def within(self, start: int, end: int, limit: int) -> list[Entry]:
        """Return the first `limit` entries that share an address with the given range."""
        found: list[Entry] = []
        first = max(bisect_right(self._firsts, start) - 1, 0)
        for block in self._blocks[first : bisect_right(self._firsts, end - 1)]:
            low, high = block[END].searchsorted(start, "right"), block[START].searchsorted(end)
            found += block[:, low:high][:, : limit - len(found)].T.tolist()
        return found

    def apply(self, entries: Entries) -> bool:
        """Add at least one entry, in order. Tell whether any entry was overwritten."""
        cover = Cover.of(entries)
        expected: int = self.count + entries.shape[1]
        self._remove(cover)
        self._insert(survivors(entries, cover))
        overwrote = self.count < expected
        if self.count > self.capacity:
            self._forget_oldest()
        return overwrote

    def _remove(self, cover: Cover) -> None:
        lows = cover.ends.searchsorted(self._firsts, "right")
        highs = cover.starts.searchsorted([block[END, -1] for block in self._blocks])
        changed = False
        for index in np.flatnonzero(lows < highs).tolist():
            block, part = self._blocks[index], slice(lows[index], highs[index])
            first = block[END].searchsorted(cover.starts[part], "right")
            past = block[START].searchsorted(cover.ends[part])
            if (first < past).any():
                places = block.shape[1] + 1
                steps = np.bincount(first, minlength=places) - np.bincount(past, minlength=places)
                self._blocks[index] = block.compress(steps[:-1].cumsum() == 0, axis=1)
                changed = True
        if changed:
            self._arrange()

    def _insert(self, new: Entries) -> None:
        if not self._blocks:
            self._blocks = [new[:, :0]]
        bounds = np.array([0, *new[START].searchsorted(self._firsts[1:]), new.shape[1]])
        for index in np.flatnonzero(bounds[1:] > bounds[:-1]).tolist():
            part = new[:, bounds[index] : bounds[index + 1]]
            joined = np.concatenate((self._blocks[index], part), axis=1)
            # A stable sort merges two sorted runs in linear time.
            self._blocks[index] = joined.take(joined[START].argsort(kind="stable"), axis=1)
        self._arrange()

    def _forget_oldest(self) -> None:
        """Drop about an eighth, so that the pass over all blocks is rare."""
        step = max(self.count // 1000, 1)
        sample = np.sort(np.concatenate([block[ORDER, ::step] for block in self._blocks]))
        share = 1 - self.capacity / self.count * 7 / 8
        self.forgotten_before = int(sample[int(len(sample) * share)])
        for index, block in enumerate(self._blocks):
            if not (kept := block[ORDER] >= self.forgotten_before).all():
                self._blocks[index] = block.compress(kept, axis=1)
        self._arrange()

    def _arrange(self) -> None:
        """Split large blocks, join small ones and drop empty ones."""
        blocks: list[Entries] = []
        for block in self._blocks:
            size = block.shape[1]
            if size > BLOCK_ENTRIES:
                parts = np.array_split(block, -(-size // BLOCK_ENTRIES), axis=1)
                blocks += [part.copy() for part in parts]
            elif blocks and size + blocks[-1].shape[1] <= BLOCK_ENTRIES // 2:
                blocks[-1] = np.concatenate((blocks[-1], block), axis=1)
            elif size:
                blocks.append(block)
        self._blocks = blocks
        self._firsts = [block.item(START, 0) for block in blocks]
        self.count = sum(block.shape[1] for block in blocks)
