"""Reading a runtime's own structures, so that it needs no flag to be profiled."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from typing import TYPE_CHECKING, NamedTuple

from tidprof.arch.machine_state import MachineState
from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.kernel.records import Leaf, RawSample
from tidprof.process.mappings import MappingTable
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings
from tidprof.profile.frame_pool import FrameId, MachineFrame
from tidprof.profile.frame_table import FrameTable
from tidprof.profile.model import Frame
from tidprof.profile.suspended import Task

if TYPE_CHECKING:
    from tidprof.elf.file import ElfFile
    from tidprof.elf.module import ElfModule

# In characters. A longer name of a thread is cut.
MAX_THREAD_NAME = 512
# How long a command that looks only once waits, in all, for collectors to stop moving names.
NAME_PATIENCE_SECONDS = 2.0
_NAME_RETRY_SECONDS = 0.001


class UnsupportedRuntimeError(Exception):
    """This build of a runtime cannot be read.

    The message names the build and why it cannot be read, as in "3.9 is too old".
    """


class UnreadableNameError(Exception):
    """It cannot be told just now whether a thread has a name, or which."""


class MovingNameError(UnreadableNameError):
    """The runtime's collector is at work, and the name can be read once it has done."""


class ThreadId(NamedTuple):
    """All that a reader may go by to find a thread in its runtime."""

    tid: int
    # The same in the process's own PID namespace, which is the id that its runtime knows.
    own_tid: int
    is_main: bool
    # Its names as they were last seen: the kernel's, and the runtime's if there was one.
    kernel_name: bytes
    last_name: bytes | None = None


class Surroundings:
    """The rest of the address space that a runtime is in. By itself, this is an empty one."""

    def mappings(self) -> MappingTable:
        """The latest executable ones. It is the same object for as long as they stay the same."""
        return MappingTable(0)

    def function_around(self, address: int) -> range:
        """The extent of a native function, by its file's call-frame information."""
        return range(0)


class Host(NamedTuple):
    """The process, and the module in it that is the runtime."""

    pid: int
    module: "ElfModule"
    # Added to an address in the module's file, this gives the one in the process.
    bias: int
    memory: Memory
    findings: Findings
    surroundings: Surroundings = Surroundings()


@dataclass(slots=True)
class Capture:
    """One sample's walked stack, on its way to being named."""

    time: int
    # Each frame's address, sp, fp and key, from the leaf. Those that the agent walked have no key.
    words: "memoryview[int]"
    # What the runtime's BPF code saw. Empty if the kernel did not have the layout yet.
    notes: bytes
    second_notes: bytes
    leaf: Leaf | None
    # Why the walk stopped short of the root, if it did.
    cut: str
    table: FrameTable
    # From the leaf. There is one for each of those frames, until `weave` is called.
    ids: list[FrameId]
    # By index: frames that are not on the machine's stack, and go just below that one.
    callees: dict[int, list[FrameId]] = field(default_factory=dict)
    # The indexes of frames for which one of those stands.
    dropped: set[int] = field(default_factory=set)
    # Set if something had moved or gone, so that an earlier look might have found more.
    fell_short: bool = False
    # Cleared if another sample with the same keys may get other names.
    is_lasting: bool = True

    @property
    def addresses(self) -> "memoryview[int]":
        return self.words[::WORDS_PER_FRAME]

    def registers(self, index: int) -> "memoryview[int]":
        """A frame's address, sp and fp. Empty beyond the last frame."""
        return self.words[index * WORDS_PER_FRAME : index * WORDS_PER_FRAME + 3]

    def frame(self, index: int) -> Frame:
        """The innermost function of a frame that has been named."""
        return self.table.pool.frames_of(self.ids[index])[0]

    def indexes_where(self, question: Callable[[MachineFrame], bool]) -> list[int]:
        answers = map(self.table.facts(question).__getitem__, self.ids)
        return list(compress(count(), answers))

    def put_below(self, index: int, ids: list[FrameId]) -> None:
        """`ids` are from the leaf. An index beyond the last frame puts them at the root."""
        self.callees[index] = self.callees.get(index, []) + ids

    def weave(self) -> None:
        """Make one list of the machine's frames and those that readers have put among them."""
        native, woven, copied = self.ids, list[FrameId](), 0
        for index in sorted({*self.callees, *self.dropped}):
            woven += native[copied:index]
            woven += self.callees.get(index, ())
            copied = index + (index in self.dropped)
        self.ids = woven + native[copied:]


class Named(NamedTuple):
    """A reader's answer about one frame."""

    frames: MachineFrame
    # Whether every frame with the same key has this answer, so that the reader is not asked again.
    is_lasting: bool = True


class Stepper(ABC):
    """Crosses a runtime's frames by its own layouts, in the copy of one sample's stack."""

    # The addresses whose frames it crosses.
    code: Container[int]
    # The sample's notes, and those that its steps have added.
    notes: bytearray

    @abstractmethod
    def step(self, state: MachineState, after_call: bool) -> dict[int, int]:
        """Return the caller's registers, or raise CutError.

        With NO_UNWIND_INFO or STACK_NOT_COPIED, the frame itself is known to be a true one.
        """


class Reader(ABC):
    """Names one process's frames and threads from its runtime's own structures.

    Nothing here may raise, whatever is in that process's memory.
    """

    # The runtime and its version, for the user.
    description: str
    # The struct that the runtime's BPF code goes by. Empty until it is known.
    layout = b""
    # Set if the runtime turns out, once it has started up, to be one that cannot be read.
    has_given_up = False
    # `refresh` changes this if the same keys may no longer mean the same frames.
    version = 0
    # What would help, if many leaves are uncertain.
    advice_on_inlining = ""

    @abstractmethod
    def refresh(self, now_ns: int) -> None:
        """Called before each batch of samples. A runtime may not have started up yet."""

    @abstractmethod
    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        """For a frame whose key is new. `frame` is what symbols and the code map call it."""

    def key_of(self, capture: Capture, index: int) -> int:
        """The key that BPF would have given a frame which the agent has walked."""
        return capture.words[index * WORDS_PER_FRAME]

    def arrange(self, capture: Capture) -> None:  # noqa: B027
        """Add, drop or change frames by what only the whole stack shows, for each new stack."""

    def cause_of_wait(self, capture: Capture) -> Frame | None:
        """For the stack of a thread that is off the CPU, before `arrange`: one of WAIT_CAUSES."""
        return None

    def leaf_has_frame(self, sample: RawSample) -> bool:
        """True if the generated code at the leaf is sure to have a frame-pointer frame just now."""
        return False

    @abstractmethod
    def thread_name(self, thread: ThreadId) -> bytes | None:
        """In UTF-8. None if the runtime has none for it. This may raise UnreadableNameError."""

    def await_thread_name(self, thread: ThreadId, deadline: float) -> bytes | None:
        """Like `thread_name`, but sits out collections until that `time.monotonic()`."""
        while time.monotonic() < deadline:
            try:
                return self.thread_name(thread)
            except MovingNameError:
                time.sleep(_NAME_RETRY_SECONDS)
        return self.thread_name(thread)

    def suspended_tasks(self, files: Sequence["ElfFile"]) -> list[Task]:
        """`files` are all those that the process has loaded."""
        return []

    def learn_from(self, dropped: RawSample) -> None:  # noqa: B027
        """For a sample that is dropped, if BPF leaves out of later notes what its have told."""

    def stepper(self, sample: RawSample) -> Stepper | None:
        """For a runtime whose BPF code takes steps inside the walk."""
        return None

    def count_sound_frames(self, sample: RawSample) -> int | None:
        """How many of the kernel's frames to keep, if one of those steps proves wrong."""
        return None
