from hypothesis import given
from hypothesis import strategies as st

from tidprof.formats.pprof import writer
from tidprof.profile.frame_pool import FramePool
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread
from tidprof.profile.packed_samples import PackedSamples
from tidprof.profile.packer import Packer

THREAD = Thread(1, 2, "process", "thread")
APP = Module("app", "/app", "ab")
FRAMES = [
    Frame(name, CodeKind.NATIVE, APP, address, inlined=inlined)
    for name, address, inlined in [
        ("main", 1, False),
        ("work", 2, False),
        ("inner", 2, True),
        ("innermost", 2, True),
        ("elsewhere", 3, True),
    ]
]
stacks = st.builds(
    Stack,
    st.lists(st.sampled_from(FRAMES), max_size=8).map(tuple),
    st.sampled_from(["", "too_deep"]),
    st.booleans(),
)


@given(st.lists(stacks, max_size=6))
def test_packing_loses_nothing_and_both_ways_agree(some):
    packer = Packer()
    for stack in some:
        packed = packer.pack(stack)
        assert packer.pool.unpack(packed) == stack
        assert packer.pool.pack(stack) == packed


def test_samples_of_two_pools_add_up_as_one_stack():
    """A pool is renewed while a chunk is being collected, and numbers its frames anew."""
    stack, samples, profile = Stack(tuple(FRAMES[:3])), PackedSamples(), Profile(0, 10)
    old, new = FramePool(), FramePool()
    new.pack(Stack((FRAMES[4],)))
    samples.add(old, THREAD, 10, [old.pack(stack)] * 2)
    samples.add(new, THREAD, 30, [new.pack(stack)])
    samples.add_to(profile)
    ((key, weight),) = profile.stacks.items()
    assert (key, weight.samples, weight.nanoseconds) == ((THREAD, stack), 3, 50)


def test_packed_samples_are_written_as_their_stacks_would_be():
    pool, samples, plain = FramePool(), PackedSamples(), Profile(0, 10)
    for times, depth in enumerate((1, 2, 4), 1):
        samples.add(pool, THREAD, 10, [pool.pack(Stack(tuple(FRAMES[:depth])))] * times)
    samples.add_to(plain)
    assert writer.render_packed(Profile(0, 10), samples, pool) == writer.render(plain)
