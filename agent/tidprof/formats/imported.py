"""What the readers of folded files and of other tools' pprof share."""

from tidprof.formats.labels import UNCERTAIN_LABEL, cut_reason
from tidprof.profile.model import CodeKind, Frame, Stack
from tidprof.profile.waits import WAIT_CAUSES, WAIT_KINDS

# For a file that counts samples without saying how often they were taken.
ASSUMED_RATE = 99
RATE_NOTE = f"The file gives no sampling rate, so times assume {ASSUMED_RATE} Hz. Set it with -F."


def marked_stack(frames: tuple[Frame, ...]) -> Stack:
    """Give the names that tidprof writes for a cut, a wait and a doubt their meaning back."""
    cut = cut_reason(frames[0].function) if frames else ""
    if cut:
        frames = frames[1:]
    if frames and frames[-1].function in WAIT_KINDS:
        start = -2 if len(frames) > 1 and frames[-2].function in WAIT_CAUSES else -1
        frames = (*frames[:start], *(f._replace(kind=CodeKind.WAITING) for f in frames[start:]))
    return Stack(_with_doubts(frames), cut)


def _with_doubts(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    marked: list[Frame] = []
    for frame in frames:
        if marked and frame.function == UNCERTAIN_LABEL:
            marked[-1] = marked[-1]._replace(is_uncertain=True)
        else:
            marked.append(frame)
    return tuple(marked)
