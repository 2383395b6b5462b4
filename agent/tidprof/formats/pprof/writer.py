"""Writes pprof that holds all of a `Profile`. `reader` is the way back.

Two encoded messages, one after the other, read as one that has the fields of both. So the file is
made of pieces, and a piece that repeats is encoded once.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tidprof.formats.numbering import Numbering
from tidprof.formats.pprof import messages, schema, timeline
from tidprof.formats.pprof.locations import locations_of
from tidprof.profile.frame_pool import FramePool, Memo, PackedStack
from tidprof.profile.model import Profile, Thread, Weight
from tidprof.profile.packed_samples import PackedSamples
from tidprof.profile.packer import Packer
from tidprof.profile.thinning import thinned
from tidprof.support.weak_method import weakly

# Higher levels take several times as long to save a few percent.
COMPRESSION_LEVEL = 2
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_SAMPLES_PER_PIECE = 4096
# With so few stacks left, what takes the room is not stacks.
_FEW_STACKS = 50
# The tables of frames shrink more slowly than the stacks do.
_THINNING_MARGIN = 0.9


def render(profile: Profile) -> bytes:
    packer = Packer()
    writer, pack = _Writer(packer.pool), Memo(packer.pack)
    # A tick refers to a sample, so one whose stack has no weight needs an empty sample.
    ticked = ((tick.thread, tick.stack) for tick in profile.timeline)
    samples = profile.stacks | {key: Weight() for key in ticked if key not in profile.stacks}
    if profile.timeline:
        numbers = {key: number for number, key in enumerate(samples)}
        writer.add(messages.Profile(timeline=[timeline.encode(profile.timeline, numbers)]))
    writer.add_samples(
        writer.encode_sample(thread, pack[stack], weight.samples, weight.nanoseconds)
        for (thread, stack), weight in samples.items()
    )
    return writer.finish(profile, len(profile.stacks))


def render_packed(profile: Profile, samples: PackedSamples, pool: FramePool) -> bytes:
    """For a profile with no stacks but these, which must all be from that pool."""
    writer = _Writer(pool)
    writer.add_samples(
        writer.encode_sample(thread, stack, count, count * weight_ns)
        for _, thread, weight_ns, counts in samples.groups()
        for stack, count in counts.items()
    )
    return writer.finish(profile, samples.count_stacks())


def render_within(profile: Profile, fits: Callable[[int, bytes], float]) -> bytes:
    """Thins it if need be.

    Given a number of distinct stacks and their rendering, `fits` gives the share that has room.
    """
    data = render(profile)
    while (share := fits(len(profile.stacks), data)) < 1 and len(profile.stacks) > _FEW_STACKS:
        profile = thinned(profile, share * _THINNING_MARGIN)
        data = render(profile)
    return data


class _Writer:
    """Compresses each piece as it comes, so that a large profile is never whole in memory."""

    def __init__(self, pool: FramePool) -> None:
        self._pool = pool
        self._strings = Numbering[str]()
        self._strings[""] = 0
        self._used_frames: set[int] = set()
        self._stacks = Memo(weakly(self._encode_stack))
        self._tails = Memo(weakly(self._encode_tail))
        self._labels = Memo(weakly(self._encode_labels))
        self._compressor = zlib.compressobj(COMPRESSION_LEVEL, wbits=_GZIP_WINDOW_BITS)
        self._compressed: list[bytes] = []
        self._checksum = 0

    def add(self, piece: Any) -> None:
        self._add_encoded(piece.SerializeToString())

    def encode_sample(self, thread: Thread, stack: PackedStack, count: int, ns: int) -> bytes:
        locations, used_frame_pointer = self._stacks[stack]
        return locations + self._tails[thread, used_frame_pointer, count, ns]

    def add_samples(self, encoded: Iterator[bytes]) -> None:
        while some := list(islice(encoded, _SAMPLES_PER_PIECE)):
            self.add(messages.Profile(sample=some))

    def finish(self, profile: Profile, weighed_samples: int) -> bytes:
        time_type = self._value_type(profile.mode.replace("-", "_"), "nanoseconds")
        head = messages.Profile(
            sample_type=[self._value_type("samples", "count"), time_type],
            period_type=[time_type],
            period=profile.period_ns,
            time_nanos=profile.start_ns,
            duration_nanos=profile.duration_ns,
        )
        self.add(head)
        tables, of_frames = locations_of(self._pool).tables(self._used_frames, self._strings)
        self._add_encoded(tables)
        self.add(messages.Profile(string_table=list(map(str.encode, self._strings))))
        extras = {
            "version": schema.EXTRAS_VERSION,
            # The extras refer to ids, which a tool that rewrites the file may change.
            "checksum": self._checksum,
            "weighed_samples": weighed_samples,
            **_describe(profile),
            **of_frames,
        }
        comment = schema.EXTRAS_PREFIX + json.dumps(extras, separators=(",", ":"))
        self.add(messages.Profile(string_table=[comment.encode()], comment=len(self._strings)))
        # The memos refer back to this writer, and would keep it until the next collection.
        del self._stacks, self._tails, self._labels
        return b"".join([*self._compressed, self._compressor.flush()])

    def _add_encoded(self, piece: bytes) -> None:
        self._checksum = zlib.crc32(piece, self._checksum)
        self._compressed.append(self._compressor.compress(piece))

    def _value_type(self, name: str, unit: str) -> bytes:
        value_type = messages.ValueType(type=self._strings[name], unit=self._strings[unit])
        return bytes(value_type.SerializeToString())

    def _encode_stack(self, stack: PackedStack) -> tuple[bytes, bool]:
        numbers, ending = memoryview(stack).cast("I").tolist(), self._pool.ending_of(stack)
        if not ending.cut:
            numbers.pop()
        self._used_frames.update(numbers)
        return messages.Sample(location_id=numbers).SerializeToString(), ending.used_frame_pointer

    def _encode_tail(self, key: tuple[Thread, bool, int, int]) -> bytes:
        values = messages.Sample(value=key[2:]).SerializeToString()
        return bytes(values + self._labels[key[:2]])

    def _encode_labels(self, key: tuple[Thread, bool]) -> bytes:
        (thread, used_frame_pointer), strings = key, self._strings
        details = zip(schema.THREAD_DETAIL_LABELS, thread[4:], strict=True)
        labels = [
            (schema.PROCESS_LABEL, "str", strings[thread.process]),
            (schema.PID_LABEL, "num", thread.pid),
            (schema.THREAD_LABEL, "str", strings[thread.name]),
            (schema.TID_LABEL, "num", thread.tid),
            (schema.FRAME_POINTER_LABEL, "num", int(used_frame_pointer)),
            *((name, "str", strings[text]) for name, text in details),
        ]
        encoded = [
            messages.Label(key=strings[name], **{field: value}).SerializeToString()
            for name, field, value in labels
            if value
        ]
        return bytes(messages.Sample(label=encoded).SerializeToString())


def _describe(profile: Profile) -> dict[str, object]:
    """What pprof has no field for."""
    return {
        "mode": profile.mode,
        "accounted": [[*thread[:4], ns] for thread, ns in profile.accounted_ns.items()],
        "accounted_details": [thread[4:] for thread in profile.accounted_ns],
        "is_accounted": profile.is_accounted,
        "is_imported": profile.is_imported,
        "stolen_ns": profile.stolen_ns,
        "shortest_period_ns": profile.shortest_period_ns,
        "lost": profile.lost,
        "sources": sorted(profile.sources),
        "problems": profile.problems,
        "notes": profile.notes,
    }
