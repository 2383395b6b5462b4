"""Reading a runtime's own structures, so that it needs no flag to be profiled."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from tidprof.arch.machine_state import MachineState
from tidprof.elf.module import ElfModule
from tidprof.kernel.abi import RuntimeKind
from tidprof.kernel.records import Leaf, RawSample
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings
from tidprof.profile.model import Frame

# In characters. A longer name of a thread is cut.
MAX_THREAD_NAME = 512


class UnsupportedRuntimeError(Exception):
    """The message names the build and why it cannot be read, as in "3.9 is too old"."""


class UnreadableNameError(Exception):
    """It cannot be told just now whether a thread has a name, or which."""


class ThreadId(NamedTuple):
    tid: int
    # The same in the process's own PID namespace, which is the id that its runtime knows.
    own_tid: int
    is_main: bool
    # Its names as they were last seen: the kernel's, and the runtime's if there was one.
    kernel_name: bytes
    last_name: bytes | None = None


class Host(NamedTuple):
    """The process, and the module in it that is the runtime."""

    pid: int
    module: ElfModule
    # Added to an address in the module's file, this gives the one in the process.
    bias: int
    memory: Memory
    findings: Findings


class Capture(NamedTuple):
    """One sample, as the native walker and the runtime's BPF code saw it."""

    time: int
    # From the leaf, named by symbols and the code map.
    frames: list[Frame]
    # The address, sp and fp of each of those frames, as 64-bit words.
    registers: bytes
    # Empty if the sample was taken before the kernel had the layout.
    notes: bytes
    leaf: Leaf | None
    # Why the walk stopped short of the root, if it did.
    cut: str = ""


class Stepper(ABC):
    """Crosses a runtime's frames by its own layouts, in the copy of one sample's stack."""

    # The addresses whose frames it crosses.
    code: range
    # The sample's notes, and those that its steps have added.
    notes: bytearray

    @abstractmethod
    def step(self, state: MachineState, after_call: bool) -> dict[int, int]:
        """Return the caller's registers, or raise CutError.

        With NO_UNWIND_INFO or STACK_NOT_COPIED, the frame itself is known to be a true one.
        """


class Reader(ABC):
    """Serves one process. Nothing here may raise, whatever is in that process's memory."""

    kind: RuntimeKind
    # The runtime and its version, for the user.
    description: str
    # The struct that the runtime's BPF code goes by. Empty until it is known.
    layout = b""
    # `interpret` sets this if it may read more of the same stack another time.
    fell_short = False
    # Set if the runtime turns out, once it has started up, to be one that cannot be read.
    has_given_up = False
    # `refresh` changes this if the same notes may no longer mean the same frames.
    version = 0
    # What would help, if many leaves are uncertain.
    advice_on_inlining = ""

    @abstractmethod
    def refresh(self, now_ns: int) -> None:
        """Called before each batch of samples. A runtime may not have started up yet."""

    @abstractmethod
    def interpret(self, capture: Capture) -> list[Frame]:
        """Return the frames from the leaf, with the runtime's own named or put in."""

    @abstractmethod
    def thread_name(self, thread: ThreadId) -> bytes | None:
        """In UTF-8. None if the runtime has none for it. This may raise UnreadableNameError."""

    def learn_from(self, dropped_notes: bytes) -> None:  # noqa: B027
        """For a sample that is dropped, if BPF leaves out of later notes what these have told."""

    def stepper(self, sample: RawSample) -> Stepper | None:
        """For a runtime whose BPF code takes steps inside the walk."""
        return None

    def count_sound_frames(self, sample: RawSample) -> int | None:
        """How many of the kernel's frames to keep, if one of those steps proves wrong."""
        return None
