"""Samples and accounting for the service's parts to work on."""

from tidprof.pipeline.batch import Batch, PackedSample, Usage
from tidprof.profile.frame_pool import FramePool
from tidprof.profile.model import CodeKind, Frame, Module, Stack, Thread

PERIOD = 10_000_000
POOL = FramePool()


def sample(time=0, function="f", thread="t", process="p", targets=1, named=True):
    stack = Stack((Frame(function, CodeKind.NATIVE, Module("m"), 0x10, named=named),))
    return PackedSample(time, PERIOD, targets, Thread(1, 2, process, thread), POOL.pack(stack))


def add_to(profile, samples):
    for each in Batch(POOL, samples).unpack():
        profile.add(each.thread, each.stack, each.weight)


def usage(cpu_ns, thread="t", process="p", targets=1):
    return Usage(targets, Thread(1, 2, process, thread), cpu_ns, 0)
