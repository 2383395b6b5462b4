"""Field numbers of pprof's profile.proto, and the names in tidprof's use of it."""

# What pprof has no field for is JSON in one comment. Go's pprof hides a comment that starts
# with "#". Adding a key keeps the version; every version stays readable for ever.
EXTRAS_PREFIX = "#tidprof "
EXTRAS_VERSION = 1

# The fields of a `Frame` that pprof has no place for.
FRAME_TRAITS = ("kind", "tier", "named", "inlined", "is_machinery", "is_uncertain")

PROCESS_LABEL = "process"
PID_LABEL = "pid"
THREAD_LABEL = "thread"
TID_LABEL = "tid"
FRAME_POINTER_LABEL = "frame_pointer"
# The last fields of a `Thread`, in their order. Each is a string label of this name.
THREAD_DETAIL_LABELS = ("kernel_thread", "executable", "subject")


class ProfileField:
    SAMPLE_TYPE = 1
    SAMPLE = 2
    MAPPING = 3
    LOCATION = 4
    FUNCTION = 5
    STRING = 6
    TIME_NANOS = 9
    DURATION_NANOS = 10
    PERIOD_TYPE = 11
    PERIOD = 12
    COMMENT = 13
    DEFAULT_SAMPLE_TYPE = 14
    # Ours alone, and far from the numbers that pprof may yet use.
    TIMELINE = 2001


class TimelineField:
    SAMPLES = 1
    OFFSET_STEPS = 2
    NANOSECONDS = 3


class ValueTypeField:
    TYPE = 1
    UNIT = 2


class SampleField:
    LOCATION_IDS = 1
    VALUES = 2
    LABEL = 3


class LabelField:
    KEY = 1
    STRING = 2
    NUMBER = 3


class MappingField:
    ID = 1
    MEMORY_START = 2
    MEMORY_LIMIT = 3
    FILE_OFFSET = 4
    FILENAME = 5
    BUILD_ID = 6
    HAS_FUNCTIONS = 7


class LocationField:
    ID = 1
    MAPPING_ID = 2
    ADDRESS = 3
    LINE = 4


class LineField:
    FUNCTION_ID = 1
    LINE = 2


class FunctionField:
    ID = 1
    NAME = 2
    SYSTEM_NAME = 3
    FILENAME = 4
    START_LINE = 5
