import codecs
import gzip
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.formats.examples import (
    MAIN,
    hostile_profile,
    mixed_profile,
    native,
    profile_of,
    script,
    waiting_profile,
)
from tidprof.errors import TidprofError
from tidprof.files import loading
from tidprof.formats import unpacking
from tidprof.formats.folded import writer as folded
from tidprof.formats.folded.reader import Hints, parse
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.formats.pprof import writer as pprof
from tidprof.profile.model import CodeKind, Thread

PLAIN = "main;parse;caf\u00e9 3\nmain;write;vfs_write_[k] 20\n"


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "in.txt").write_bytes(data)
        return loading.load(str(tmp_path / "in.txt"), Hints())

    return load


@pytest.mark.parametrize(
    "profile", [mixed_profile(), waiting_profile(), waiting_profile("off-cpu")]
)
def test_our_own_files_come_back(profile):
    read = parse(folded.render(profile), Hints())
    assert folded.render(read) == folded.render(profile)
    assert read.mode == profile.mode
    assert {(thread.process, thread.name) for thread, _ in read.stacks} == {
        ("app", "main"),
        ("app", "worker"),
    }
    assert {s.cut for _, s in read.stacks} == {s.cut for _, s in profile.stacks}


def test_hostile_names_come_back():
    text = folded.render(hostile_profile())
    assert folded.render(parse(text, Hints(prefix="process,thread"))) == text


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"),
        b"".join(line.encode("utf-8-sig") for line in PLAIN.splitlines(keepends=True)),
        ("\n# taken in 2024\n" + PLAIN.replace("\n", " \n\t\n")).encode(),
        PLAIN.replace(" ", "\t").strip().encode(),
        PLAIN.replace(" 20", " 12.5\nmain;write;vfs_write_[k] 7.5\nmain;never 0").encode(),
        PLAIN.replace(" 20", " .5\nmain;write;vfs_write_[k] 19500e-3").encode(),
        gzip.compress(PLAIN.encode(), mtime=0),
    ],
)
def test_the_same_stacks_however_they_were_saved(load, data):
    assert folded.render(load(data)) == PLAIN.encode()


@pytest.mark.parametrize(
    ("line", "hints", "names", "frames"),
    [
        (b"app;pool;clone3;start_thread 1", Hints(), ("app", "pool"), 2),
        (b"app;app;main 1", Hints(), ("app", "app"), 1),
        (b"java;start_thread;java_start 1", Hints(), ("", "java"), 2),
        (b"_start;main;f 1", Hints(), ("", ""), 3),
        (b"main;run;f 1", Hints(), ("", ""), 3),
        (b"app;pool;f 1", Hints(expects_threads=True), ("app", "pool"), 1),
        (b"app;app;main 1", Hints(prefix="none"), ("", ""), 3),
    ],
)
def test_what_comes_before_the_frames(line, hints, names, frames):
    ((thread, stack),) = parse(line, hints).stacks
    assert ((thread.process, thread.name), len(stack.frames)) == (names, frames)


def test_a_doubt_about_the_prefix_is_stated():
    assert any("--folded-prefix" in note for note in parse(b"app;pool;f 1", Hints()).notes)


def test_py_spy_gives_threads_files_and_lines():
    line = b'process 7:"/bin/python3 a.py";thread (9): w1;f (<string>:1);g (b (2)/a.py:12) 4'
    ((thread, stack),) = parse(line, Hints()).stacks
    assert thread == Thread(7, 9, "python3", "w1")
    assert [(f.function, f.file, f.line, f.kind) for f in stack.frames] == [
        ("f", "<string>", 1, CodeKind.INTERPRETED),
        ("g", "b (2)/a.py", 12, CodeKind.INTERPRETED),
    ]


def test_a_blank_frame_keeps_its_own_time():
    assert folded.render(parse(b"f;  3\nf; 1", Hints())) == b"f 1\nf;[no name] 3\n"


@pytest.mark.parametrize(
    "text", [b"main;worker 1 10\nmain;worker 2 5\n", b"main;phase 2 5\nmain;step 1 10\n"]
)
def test_frames_may_end_in_a_number(text):
    assert folded.render(parse(text, Hints())) == text


def perfs(weights):
    return b"".join(b"app;__libc_start_call_main;f%d %d\n" % each for each in enumerate(weights))


def counts(profile):
    return [weight.samples for weight in profile.stacks.values()]


@pytest.mark.parametrize(
    ("period", "samples"),
    [(10_101_010, [14, 61, 1, 71]), (10_101_010, [14, 62]), (250_000, [3, 1, 900, 7])],
)
def test_the_periods_of_perfs_timer_are_read_as_samples(period, samples):
    profile = parse(perfs(period * each for each in samples), Hints())

    assert (counts(profile), profile.period_ns) == (samples, period)
    assert {thread.name for thread, _ in profile.stacks} == {"app"}


def test_periods_in_cycles_give_about_the_number_of_samples():
    weights = [1, 12, 30_100_004, 29_800_511, 30_400_002, 29_950_017, 3_000_000_003, 600_000_001]

    assert counts(parse(perfs(weights), Hints()))[-2:] == [100, 20]


@pytest.mark.parametrize(
    ("weights", "hints"),
    [
        ([300_000, 100_000], Hints()),
        ([1, 2, 3, 9_000_000], Hints()),
        ([250_000] * 4, Hints(mode="cpu")),
    ],
)
def test_large_counts_stay_counts(weights, hints):
    assert counts(parse(perfs(weights), hints)) == weights


def test_an_uncertain_leaf_comes_back():
    leaf = script("loop", "")._replace(is_uncertain=True)
    text = folded.render(profile_of((MAIN, [leaf], 2)))
    ((_, stack),) = parse(text, Hints(prefix="process,thread")).stacks

    assert text == b"app;main;loop_[j];[uncertain: or code inlined here] 2\n"
    assert [(frame.function, frame.is_uncertain) for frame in stack.frames] == [("loop", True)]


def test_hints_set_the_time():
    def nanoseconds(hints):
        return sum(weight.nanoseconds for weight in parse(b"f 50", hints).stacks.values())

    assert nanoseconds(Hints(rate=100)) == 500_000_000
    assert nanoseconds(Hints(mode="off-cpu")) == 50_000


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a;b 1\r\n\r\na;c\r\n", "line 3 does not end in a space and a count.*'a;c'"),
        (b"a;b -1\n", "line 1 does not end"),
        (b"a;b 1,234\n", "line 1 does not end"),
        (b"a;b 9999999999999999\n", "too large"),
        (b"a 1 2\na;c 3 4\n", "two counts"),
        (b"a;b 1 0\na;c 3 4\n", "two counts"),
        (struct.pack("<5Q", 0, 3, 0, 10_000, 0), "legacy pprof.*go tool pprof -proto"),
        (b"heap profile: 1: 16 [2: 32] @ heap/1048576\n", "legacy pprof"),
        (b"\n\n", "holds no stacks"),
        (b"", "it is empty"),
        (b"<!DOCTYPE html>", "it is a page"),
        (b'{"$schema": 1}', "it is JSON"),
        (b"PERFILE2h\0\0", "perf script"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:30], "cut short at byte 30"),
        (b"\x1f\x8b" + bytes(30), "gzip stream is damaged"),
        (gzip.compress(b"\n" * (unpacking.MAX_RECORDS + 1), mtime=0), "limit of 5,000,000 lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_name_the_place_and_the_cause(load, data, cause):
    with pytest.raises(TidprofError, match=f"cannot read '.*in.txt': .*{cause}"):
        load(data)


pieces = st.sampled_from(
    [b";", b" ", b"\n", b" 1\n", b"_[k]", b"[cut: a]", b"[sleeping]", b"_start"]
)


@given(st.lists(pieces | st.binary(max_size=3), max_size=12).map(b"".join))
def test_any_text_is_usable_or_refused(data):
    try:
        profile = parse(data, Hints())
    except TidprofError:
        return
    assert pprof_reader.parse(pprof.render(profile)) == profile


def test_a_threads_long_name_is_not_taken_for_a_frame():
    names = "kafka-consumer-orders-1", "Thread-1 (serve_forever)", "MainThread"
    rows = [
        (Thread(0, 0, "java", name), [native("start_thread"), script("f", "")], 2) for name in names
    ]
    read = parse(folded.render(profile_of(*rows)), Hints())
    assert {thread.name for thread, _ in read.stacks} == set(names)
    of_perf = parse(b"app;a_function_with_a_long_name;leaf 3", Hints(expects_threads=True))
    assert [thread.name for thread, _ in of_perf.stacks] == ["app"]
