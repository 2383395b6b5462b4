"""Numbers the locations of a pprof file. The service does so for every frame that it samples."""

import re
from itertools import repeat
from operator import attrgetter

from tidprof.formats.numbering import Numbering
from tidprof.formats.pprof.protobuf import bytes_field, varint
from tidprof.formats.pprof.schema import SampleField
from tidprof.profile.model import Frame, Stack

# A frame with those inlined into it, innermost first, or the reason for a cut.
Place = tuple[Frame, ...] | str

_is_inlined = attrgetter("inlined")
_runs_of_inlined = re.compile(rb"\x00?\x01+").finditer


class Locations:
    """Frames must stay alive meanwhile: they are looked up by `id`, at a fifth of a hash's cost."""

    def __init__(self) -> None:
        self.numbers = Numbering[Place](first=1)
        # The encoded ids, from the leaf, of one frame or of a run of them.
        self._encoded: dict[int | tuple[int, ...], bytes] = {}

    def encode_stack(self, stack: Stack) -> bytes:
        frames, known = stack.frames, self._encoded.get
        keys: list[int | tuple[int, ...]] = list(map(id, frames))
        parts: list[Frame | tuple[Frame, ...]] = list(frames)
        for run in reversed([*_runs_of_inlined(bytes(map(_is_inlined, frames)))]):
            span = slice(*run.span())
            keys[span], parts[span] = [tuple(map(id, frames[span]))], [frames[span]]
        ids = list(map(known, keys, repeat(b"")))
        if not all(ids):
            for index in [index for index, encoded in enumerate(ids) if not encoded]:
                part = parts[index]
                places = [(part,)] if isinstance(part, Frame) else _machine_frames(part)
                numbers = [varint(self.numbers[place]) for place in places]
                ids[index] = self._encoded[keys[index]] = b"".join(reversed(numbers))
        ids.reverse()
        if stack.cut:
            ids.append(varint(self.numbers[stack.cut]))
        return bytes_field(SampleField.LOCATION_IDS, b"".join(ids))


def _machine_frames(frames: tuple[Frame, ...]) -> list[tuple[Frame, ...]]:
    groups: list[tuple[Frame, ...]] = []
    for frame in frames:
        caller = groups[-1][0] if frame.inlined and groups else None
        if caller and (caller.module, caller.address) == (frame.module, frame.address):
            groups[-1] = (frame, *groups[-1])
        else:
            groups.append((frame,))
    return groups
