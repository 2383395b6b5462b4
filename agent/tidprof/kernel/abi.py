"""The structs and constants of bpf/abi.h. A test keeps the two equal.

Each class has the name of a struct or an enum there, where its purpose and members are explained.
"""

from ctypes import (
    Structure,
    c_char,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
)
from enum import IntEnum

from tidprof.arch.machine_state import COPY_PAGE_SIZE

NAME_SIZE = 16
MAX_KERNEL_FRAMES = 127
MAX_USER_FRAMES = 1024
WORDS_PER_FRAME = 4
RUNTIME_KEY_BIT = 1 << 59
MAX_FRAME_WORDS = MAX_KERNEL_FRAMES + WORDS_PER_FRAME * MAX_USER_FRAMES
MAX_NOTE_WORDS = 3968
LAYOUT_WORDS = 48
MAX_RUNTIMES = 2
MAX_PATTERNS = 128
MAX_FOLLOWED_CGROUPS = 4096
LOAD_MARK = 0x64616F6C
MAX_EXECUTABLE_NAME = 63
MAX_REGISTERS = 34
LEAF_CODE_SIZE = 64
LEAF_STACK_SIZE = 256
CHUNK_SHIFT = 10
CHUNK_ROWS = 128
MAX_RULES = 8192

SAMPLE_USED_FRAME_POINTER = 1
SAMPLE_LEAF_USED_FRAME_POINTER = 2
SAMPLE_AT_RETURN_ADDRESS = 4
SAMPLE_SP_IN_DOUBT = 8


class RuleKind(IntEnum):
    FOR_AGENT = 0
    NONE = 1
    OUTERMOST = 2
    SP_BASED = 3
    FP_BASED = 4
    PLT = 5
    SIGNAL = 6
    OTHER_STACK = 7
    FRAME_POINTER = 8
    FRAME_OR_COPY = 9
    OWN_STACK = 10


class RecordKind(IntEnum):
    SAMPLE = 0
    LEAF = 1
    PAGE = 2
    CLOCK = 3
    NOTES = 4
    WAIT = 5
    BIRTH = 6
    SECOND_NOTES = 7


class WaitKind(IntEnum):
    SLEEPING = 0
    UNINTERRUPTIBLE = 1
    RUNNABLE = 2
    UNBORN = 3


class NameOrigin(IntEnum):
    UNKNOWN = 0
    KERNEL = 1
    RUNTIME = 2


class Outcome(IntEnum):
    WHOLE = 0
    TOO_DEEP = 1
    COMPAT = 2
    NO_MAPPING = 3
    NO_CHUNK = 4
    FOR_AGENT = 5


class Counter(IntEnum):
    CLOCKS_LOST = 0
    CHILDREN_LOST = 1
    LOSSES = 2


class Loss(IntEnum):
    """In lower case, these are the reasons in profiles and metrics."""

    RING_FULL = 0
    WAIT_LOST = 1
    OVER_BUDGET = 2


class TargetLosses(Structure):
    _fields_ = (("lost", c_uint64 * len(Loss)), ("second", c_uint64), ("reserve_bytes", c_uint64))


class Thinning(Structure):
    _fields_ = (("samples", c_uint16), ("waits", c_uint16), ("thread_changes", c_uint32))


class Config(Structure):
    _fields_ = (
        ("period_ns", c_uint64),
        ("ring_size", c_uint64),
        ("pid_namespace", c_uint64),
        ("cgroup_root", c_uint64),
        ("descendant_targets", c_uint64),
        ("narrowed_targets", c_uint64),
        ("thread_glob_targets", c_uint64),
        ("name_testing_targets", c_uint64),
        ("following_targets", c_uint64),
        ("wait_targets", c_uint64),
        ("off_cpu_only_targets", c_uint64),
        ("pid_namespace_level", c_uint32),
        ("generation", c_uint32),
        ("selects_process_names", c_uint8),
        ("selects_cgroups", c_uint8),
        ("selects_thread_ids", c_uint8),
        ("has_several_targets", c_uint8),
        ("leaves_stacks_to_sweeps", c_uint32),
        ("keeps_one_in", Thinning),
    )


class Choice(Structure):
    _fields_ = (
        ("targets", c_uint64),
        ("executable_targets", c_uint64),
        ("misled_targets", c_uint64),
        ("start_ticks", c_uint64),
        ("launcher_exec_count", c_uint64),
    )


class FollowedCgroup(Structure):
    _fields_ = (("targets", c_uint64), ("container", c_uint32), ("unused", c_uint32))


class Verdict(Structure):
    _fields_ = (
        ("process_targets", c_uint64),
        ("thread_targets", c_uint64),
        ("excluding_targets", c_uint64),
    )


class Pattern(Structure):
    _fields_ = (
        ("verdict", Verdict),
        ("stay", c_uint16),
        ("accept", c_uint16),
        ("unused", c_uint32),
        ("enter", c_uint16 * 256),
    )


class LongPattern(Structure):
    _fields_ = (
        ("targets", c_uint64),
        ("stay", c_uint64),
        ("accept", c_uint64),
        ("accept_if_cut", c_uint64),
        ("enter", c_uint64 * 256),
    )


class ProcessKey(Structure):
    _fields_ = (("start_ns", c_uint64), ("pid", c_uint32), ("exec_count", c_uint32))


class ThreadKey(Structure):
    _fields_ = (("process", ProcessKey), ("tid", c_uint64))


class ThreadVerdict(Structure):
    _fields_ = (
        ("rejecting_targets", c_uint64),
        ("kernel_name", c_char * NAME_SIZE),
        ("generation", c_uint64),
        ("reported_at", c_uint64),
    )


class ThreadIdentity(Structure):
    _fields_ = (
        ("process", ProcessKey),
        ("targets", c_uint64),
        ("tid", c_uint32),
        ("container", c_uint32),
        ("process_name", c_char * NAME_SIZE),
        ("thread_name", c_char * NAME_SIZE),
    )


class AddressSpace(Structure):
    _fields_ = (
        ("perf_map_inode", c_uint64),
        ("token", c_uint32),
        ("switches_stacks", c_uint32),
        ("wakeup_interval_ns", c_uint64),
    )


class Runtime(Structure):
    _fields_ = (("kind", c_uint64), ("known_since", c_uint64), ("layout", c_uint64 * LAYOUT_WORDS))


class Runtimes(Structure):
    _fields_ = (("each", Runtime * MAX_RUNTIMES),)


class MappingKey(Structure):
    _fields_ = (("prefix_bits", c_uint32), ("token", c_uint32), ("address", c_uint8 * 8))


class Mapping(Structure):
    _fields_ = (("bias", c_uint64), ("module", c_uint32), ("fallback", c_uint32))


class ChunkKey(Structure):
    _fields_ = (("module", c_uint32), ("index", c_uint32))


class Chunk(Structure):
    _fields_ = (("offsets", c_uint16 * CHUNK_ROWS), ("rules", c_uint16 * CHUNK_ROWS))


class Rule(Structure):
    _fields_ = (
        ("cfa_offset", c_int32),
        ("fp_offset", c_int32),
        ("return_offset", c_int32),
        ("kind", c_uint32),
    )


class RecordHeader(Structure):
    _fields_ = (("kind", c_uint32), ("cpu", c_uint32), ("time", c_uint64))


class FrameRegisters(Structure):
    _fields_ = (("pc", c_uint64), ("sp", c_uint64), ("fp", c_uint64))


class Frame(Structure):
    _fields_ = (("registers", FrameRegisters), ("key", c_uint64))


class Sample(Structure):
    _fields_ = (
        ("header", RecordHeader),
        ("thread", ThreadIdentity),
        ("weight", c_uint64),
        ("perf_map_size", c_int64),
        ("signature", c_uint64),
        ("token", c_uint32),
        ("kernel_frames", c_uint16),
        ("user_frames", c_uint16),
        ("outcome", c_uint32),
        ("flags", c_uint32),
        ("next", FrameRegisters),
        ("frames", c_uint64 * MAX_FRAME_WORDS),
    )


class Notes(Structure):
    _fields_ = (("header", RecordHeader), ("words", c_uint64 * MAX_NOTE_WORDS))


class Leaf(Structure):
    _fields_ = (
        ("header", RecordHeader),
        ("code_size", c_uint32),
        ("stack_size", c_uint32),
        ("registers", c_uint64 * MAX_REGISTERS),
        ("code", c_uint8 * LEAF_CODE_SIZE),
        ("stack", c_uint8 * LEAF_STACK_SIZE),
    )


class Page(Structure):
    _fields_ = (
        ("header", RecordHeader),
        ("address", c_uint64),
        ("bytes", c_uint8 * COPY_PAGE_SIZE),
    )


class Times(Structure):
    _fields_ = (("cpu_ns", c_uint64), ("runqueue_ns", c_uint64), ("stints", c_uint64))


class Clock(Structure):
    _fields_ = (
        ("header", RecordHeader),
        ("thread", ThreadIdentity),
        ("task", c_uint64),
        ("born", c_int64),
        ("times", Times),
        ("skipped", Times),
        ("stands_for", c_uint32),
        ("is_final", c_uint32),
    )


class WaitSpan(Structure):
    _fields_ = (
        ("since", c_uint64),
        ("ready_at", c_uint64),
        ("captured_at", c_uint64),
        ("site", c_uint64),
        ("rarity", c_uint32),
        ("kind", c_uint16),
        ("stands_for", c_uint16),
    )


class Wait(Structure):
    _fields_ = (
        ("header", RecordHeader),
        ("thread", ThreadIdentity),
        ("span", WaitSpan),
        ("weight", c_uint64),
        ("is_final", c_uint64),
    )


class SweepState(Structure):
    _fields_ = (
        ("adopts_since", c_uint64),
        ("reports_all", c_uint64),
        ("deferred", c_uint64),
        ("task", c_uint64),
        ("since", c_uint64),
    )


class AgentFacts(Structure):
    _fields_ = (
        ("pid_namespace", c_uint64),
        ("pid_namespace_level", c_uint64),
        ("exec_count", c_uint64),
        ("inode", c_uint64),
    )
