"""The names in tidprof's use of pprof: its labels, and the comment with the rest of a profile."""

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
THREAD_DETAIL_LABELS = ("kernel_thread", "executable", "subject", "namespace", "pod", "container")
