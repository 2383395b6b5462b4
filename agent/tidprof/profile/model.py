"""What a profile is made of. Every string here has been through `printable`."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

UNKNOWN_JIT = "[unknown jit]"
REGULAR_EXPRESSION = "(regular expression)"
INTERPRETED_LABEL = "[interpreted]"


class CodeKind(StrEnum):
    """What kind of code a frame is in."""

    KERNEL = "kernel"
    NATIVE = "native"
    JIT = "jit"
    INTERPRETED = "interpreted"
    # Not code: the leaf of a stack that is off the CPU, which says what kind of wait it is.
    WAITING = "waiting"


class Module(NamedTuple):
    """The file that code came from, or a stand-in such as ``[kernel]`` or ``[jit]``."""

    name: str
    path: str = ""
    build_id: str = ""


class Frame(NamedTuple):
    """One function in a stack, and the place in it."""

    function: str
    kind: CodeKind
    module: Module
    # The address in the module's own file, never in the process. 0 for generated code.
    address: int = 0
    file: str = ""
    # Where the function starts and where this frame is in it; 0 if unknown.
    start_line: int = 0
    line: int = 0
    # Which of a runtime's compilers made the code. It never splits a function's node.
    tier: str = ""
    named: bool = True
    # The compiler put its code inside its caller, so it has no frame of its own.
    inlined: bool = False
    # Native code by which an interpreter runs the frames around it. Views can hide it.
    is_machinery: bool = False
    # The linker's own name for the function, where that differs from `function`.
    symbol: str = ""
    # The compiler did not record whether this function was running, or one inlined in it.
    is_uncertain: bool = False

    @property
    def is_of_language(self) -> bool:
        """Whether it is code that a runtime runs, rather than native code or the kernel's."""
        return self.kind is CodeKind.JIT or self.kind is CodeKind.INTERPRETED

    @property
    def module_label(self) -> str:
        """All of a runtime's code has one module, so that a function is one whatever its tier."""
        is_interpreted = self.kind is CodeKind.INTERPRETED and self.module == JIT_MODULE
        return INTERPRETED_LABEL if is_interpreted else self.module.name

    @property
    def identity(self) -> tuple[str, str, str, int]:
        """Equal for all frames of one source function, whatever their address or tier."""
        return self.function, self.module.name, self.file, self.start_line


# For frames from a file that names no modules.
NO_MODULE = Module("")
JIT_MODULE = Module("[jit]")
UNKNOWN_JIT_FRAME = Frame(UNKNOWN_JIT, CodeKind.JIT, JIT_MODULE, named=False)
JIT_STUB_FRAME = Frame("[jit stub]", CodeKind.NATIVE, JIT_MODULE, is_machinery=True)
REGULAR_EXPRESSION_FRAME = Frame(REGULAR_EXPRESSION, CodeKind.JIT, JIT_MODULE)
INTERPRETED_TIER = "interpreted"
_INTERPRETED, _JIT = CodeKind.INTERPRETED, CodeKind.JIT


def language_frame(
    function: str, file: str, start_line: int, line: int, tier: str, inlined: bool
) -> Frame:
    """A frame of a runtime's language, in a third of the time that calling `Frame` takes."""
    kind = _INTERPRETED if tier == INTERPRETED_TIER else _JIT
    return tuple.__new__(
        Frame,
        (
            function,
            kind,
            JIT_MODULE,
            0,
            file,
            start_line,
            line,
            tier,
            True,
            inlined,
            False,
            "",
            False,
        ),
    )


def as_uncertain(leaf: Frame) -> Frame:
    return tuple.__new__(Frame, (*leaf[:-1], True))


@dataclass(frozen=True, slots=True)
class Stack:
    """A chain of calls, from the root to the leaf."""

    frames: tuple[Frame, ...]
    # Why the walk stopped short of the root; empty for a whole stack.
    cut: str = ""
    used_frame_pointer: bool = False
    # Stacks are dictionary keys once per sample, so they are hashed only once.
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((self.frames, self.cut)))

    def __hash__(self) -> int:
        return self._hash


class ContainerName(NamedTuple):
    """What a container is called. Only in Kubernetes has it the first two.

    The fields are named after the labels that they give.
    """

    namespace: str = ""
    pod: str = ""
    container: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class Thread(NamedTuple):
    """A thread under one name. Renaming it, or its process, makes another `Thread`."""

    pid: int
    tid: int
    # The kernel's name for the process.
    process: str
    # The name that its runtime has for it, or else the kernel's.
    name: str
    # The kernel's name, where that is known not to be a shortened `name`. It is left empty if it
    # says nothing more.
    kernel_name: str = ""
    # The file name of the process's executable, likewise.
    executable: str = ""
    # What tells the process from its namesakes: its script, main class or source file.
    subject: str = ""
    # Its `ContainerName`, if it was chosen by container or pod.
    namespace: str = ""
    pod: str = ""
    container: str = ""

    @property
    def container_name(self) -> ContainerName:
        return ContainerName(self.namespace, self.pod, self.container)

    def in_container(self, name: ContainerName) -> "Thread":
        return self._replace(namespace=name.namespace, pod=name.pod, container=name.container)

    @property
    def is_main(self) -> bool:
        """Whether it is the one that its process began with."""
        return self.tid == self.pid != 0


class Tick(NamedTuple):
    """One sample. In a wait, it stands for the time from `offset_ns` on."""

    offset_ns: int
    nanoseconds: int
    thread: Thread
    stack: Stack


@dataclass(slots=True)
class Weight:
    """How many samples had a stack, and the time that they stand for."""

    samples: int = 0
    nanoseconds: int = 0


@dataclass(slots=True)
class Profile:
    """The stacks that some threads were in over a span of time, and how far to trust them."""

    # Wall-clock time at which sampling began, in nanoseconds since the epoch.
    start_ns: int
    period_ns: int
    duration_ns: int = 0
    # "cpu", "off-cpu" or "wall".
    mode: str = "cpu"
    stacks: dict[tuple[Thread, Stack], Weight] = field(default_factory=dict)
    # The samples one by one, in no particular order. Empty if their times were not kept.
    timeline: list[Tick] = field(default_factory=list)
    # The kernel's own CPU accounting, which also covers threads that were never sampled.
    accounted_ns: Counter[Thread] = field(default_factory=Counter)
    # Samples that never reached the agent, by reason.
    lost: Counter[str] = field(default_factory=Counter)
    # Where names came from, such as "symtab" or "perf_map".
    sources: set[str] = field(default_factory=set)
    # Bad or ambiguous input that cost names or rules, by kind.
    problems: Counter[str] = field(default_factory=Counter)
    # Sentences for the user: what was refused, and what would improve the profile.
    notes: list[str] = field(default_factory=list)
    # False if `accounted_ns` is unknown: in another tool's file, or in a choice of stacks.
    is_accounted: bool = True
    # From a folded file or another tool, so cuts and lost samples may have gone uncounted.
    is_imported: bool = False
    # What a hypervisor took from the samples on a CPU. Their weights leave it out.
    stolen_ns: int = 0
    # Set if the samples were taken at several rates. `period_ns` is then the longest.
    shortest_period_ns: int = 0

    def add(self, thread: Thread, stack: Stack, nanoseconds: int, samples: int = 1) -> None:
        weight = self.stacks.get((thread, stack))
        if weight is None:
            weight = self.stacks[thread, stack] = Weight()
        weight.samples += samples
        weight.nanoseconds += nanoseconds
