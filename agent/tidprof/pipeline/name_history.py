"""What one thread has been seen to be called, and so what it may have been called at any time."""

from dataclasses import dataclass, field

from tidprof.profile.model import Thread
from tidprof.profile.text import original_bytes
from tidprof.targets.globs import NAME_BYTES

# A runtime lists a new thread within this long, unless it is starved of the CPU or of a lock.
START_UP_NS = 100_000_000
# Older names are of no use: their samples have been handed out.
_MAX_SPELLS = 8


@dataclass(slots=True)
class Spell:
    """A time throughout which every look found the same names."""

    since: int
    until: int
    kernel_name: bytes
    # None if the runtime had none.
    name: bytes | None
    # The kernel's name again, unless that is left over from before another thread renamed this one.
    other_name: bytes | None

    def gave_kernel_name(self, kernel_name: bytes) -> bool:
        """Whether that is a shortened form of this spell's name, or of an earlier one."""
        if self.other_name is None and self.kernel_name == kernel_name:
            return True
        return self.name is not None and self.name[:NAME_BYTES] == kernel_name


@dataclass(slots=True)
class NameHistory:
    """The names that one thread has lately had, and when each was seen."""

    # The kernel's name for it, as of its latest record.
    kernel_name: bytes
    seen_at: int
    spells: list[Spell] = field(default_factory=list)
    # When its names were first and last looked for, with or without success.
    first_looked_at: int = 0
    looked_at: int = 0
    # If its birth was seen: when, and the kernel's name for the thread that started it.
    born: int = 0
    inherited_name: bytes | None = None
    # Its CPU time when its clock was last read.
    cpu_ns: int = -1
    # Its id in its own PID namespace, once that is needed.
    own_tid: int | None = None
    # The targets that BPF has been told to keep it out of, and when.
    rejecting: int = 0
    rejected_at: int = 0

    @property
    def name(self) -> bytes | None:
        return self.spells[-1].name if self.spells else None

    def is_starting(self, moment: int, kernel_name: bytes) -> bool:
        """Whether it was so new then that it may have been about to get a name of its own."""
        return moment - self.born < START_UP_NS and kernel_name == self.inherited_name

    def add(self, now: int, kernel_name: bytes, name: bytes | None) -> None:
        spells = self.spells
        if spells and name is None and self.name is not None:
            return  # it is ending, and its runtime has let go of it
        if spells and (spells[-1].kernel_name, spells[-1].name) == (kernel_name, name):
            spells[-1].until = now
            return
        if spells and name is not None and self.name in (None, name):
            # It was starting up: its runtime had yet to list it, or to tell the kernel its name.
            spells[:] = [s for s in spells if s.name is not None and not self._is_inherited(s)]
        is_left_over = bool(spells) and spells[-1].gave_kernel_name(kernel_name)
        spells.append(Spell(now, now, kernel_name, name, None if is_left_over else kernel_name))
        del spells[:-_MAX_SPELLS]

    def note_kernel_name(self, kernel_name: bytes) -> None:
        """A new thread may have been looked at only before it told the kernel its name."""
        first = self.spells[0] if len(self.spells) == 1 else None
        if first and self._is_inherited(first) and first.gave_kernel_name(kernel_name):
            first.kernel_name = first.other_name = kernel_name

    def candidates(self, moment: int, thread: Thread) -> list[Spell]:
        """The spells that a record may belong to, the likelier first.

        `thread` is as the kernel knew it then. There are two if it was renamed between the looks
        before and after the record, and the kernel's name does not tell when.
        """
        spells, kernel_name = self.spells, original_bytes(thread.name)
        index = len(spells)
        while index and spells[index - 1].since > moment:
            index -= 1
        if kernel_name == self.inherited_name and (not index or len(spells) == 1):
            return spells[:1]
        if index and moment <= spells[index - 1].until:
            around = spells[index - 1 : index]
        else:
            around = spells[max(index - 1, 0) : index + 1]
        found = [spell for spell in around if spell.kernel_name == kernel_name]
        if not found and thread.is_main:
            found = around  # its name in the kernel is the title of the process
        if found[1:] and found[1].since - moment < moment - found[0].until:
            found.reverse()
        return found

    def _is_inherited(self, spell: Spell) -> bool:
        return spell is self.spells[0] and spell.kernel_name == self.inherited_name
