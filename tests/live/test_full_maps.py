"""A BPF map that is full costs time or is counted, but makes no stack wrong."""

import contextlib
import itertools
from ctypes import c_uint32

import pytest

from tests.live.running import Running
from tests.live.workloads import build
from tidprof.kernel import abi
from tidprof.kernel.maps import Map
from tidprof.pipeline.recording import Recording
from tidprof.pipeline.startup import open_pipeline
from tidprof.targets.target import Target, find_process

UNUSED_IDS = 1 << 23


@pytest.fixture
def pipeline():
    with contextlib.closing(open_pipeline(499)) as pipeline:
        yield pipeline


def fill(pipeline, name, make_key, value):
    table = Map(pipeline.sampler.descriptors[name], type(make_key(0)), type(value))
    for number in itertools.count(UNUSED_IDS):
        if not table.put(make_key(number), value):
            return


def collect_for_a_second(recording, workload):
    workload.send()
    end = recording.seconds + 1
    while recording.seconds < end:
        recording.collect(0.1)
    return recording.finish()


def test_with_no_room_for_a_process_the_agent_does_its_walks(pipeline):
    fill(pipeline, "address_spaces", lambda pid: abi.ProcessKey(0, pid), abi.AddressSpace())
    with Running(build("lives.c", "-DWORK=work"), "wait", 60_000) as workload:
        workload.await_line("ready")
        target = Target(processes=(find_process(workload.pid),))
        profile = collect_for_a_second(Recording(pipeline, target), workload)

    assert pipeline.walks["agent"] > 100
    assert not pipeline.walks["kernel"]
    assert {(stack.cut, stack.frames[0].function) for _, stack in profile.stacks} == {
        ("", "_start")
    }


def test_children_that_find_no_room_are_counted(pipeline):
    with Running(build("lives.c", "-DWORK=work"), "fork", 3, "") as workload:
        workload.await_line("ready")
        target = Target(processes=(find_process(workload.pid),), children=True)
        recording = Recording(pipeline, target)
        fill(pipeline, "chosen_processes", c_uint32, abi.Choice())
        profile = collect_for_a_second(recording, workload)

    assert profile.problems["child_not_followed"] == 3
