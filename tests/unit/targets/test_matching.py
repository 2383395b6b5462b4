import pytest

from tidprof.profile.model import Thread
from tidprof.profile.text import printable
from tidprof.targets.globs import compile_glob, compile_globs
from tidprof.targets.matching import matches_process, matches_thread, notes_on_cuts
from tidprof.targets.target import Target, Task


@pytest.mark.parametrize(
    ("pattern", "name", "kernel_name", "outcome"),
    [
        ("pool-1-thread-1", "pool-1-thread-12", "", "no"),
        ("pool-1-thread-12", "pool-1-thread-12", "", "yes"),
        ("pool-1-thread-12", "pool-1-thread-1", "pool-1-thread-1", "no"),
        ("pool-1-thread-12", "pool-1-thread-1", "", "cut"),
        ("pool-1-thread-1", "pool-1-thread-1", "", "yes"),
        ("*-orders-?", "kafka-consumer-orders-1", "", "yes"),
        ("python3", "transfer-ab", "python3", "yes"),
        ("fifteen-bytes-a-and-more", "fifteen-bytes-a", "python3", "no"),
        ("fourteen-bytes-and-more", "fourteen-bytes", "", "no"),
        ("fourteen-bytesé", printable("fourteen-bytesé".encode()[:15]), "", "cut"),
        ("gr?ße", "größe", "", "yes"),
        ("gr??ße", "größe", "", "yes"),
        ("io[1]", "io1", "", "no"),
        ("", "worker", "", "no"),
    ],
)
def test_threads(pattern, name, kernel_name, outcome):
    globs, thread = compile_globs([pattern]), Thread(1, 2, "app", name, kernel_name)
    assert matches_thread(globs, thread) == (outcome != "no")
    assert len(list(notes_on_cuts(thread, globs, ()))) == (outcome == "cut")


@pytest.mark.parametrize(
    ("pattern", "name", "executable", "outcome"),
    [
        ("node", "MainThread", "node", "yes"),
        ("systemd-journald", "systemd-journal", "systemd-journald", "yes"),
        ("systemd-journal", "systemd-journal", "systemd-journald", "yes"),
        ("systemd-journal-upload", "systemd-journal", "systemd-journald", "no"),
        ("unattended-upgrade", "unattended-upgr", "python3.11", "cut"),
        ("unattended-upgrade", "unattended-upgr", "", "cut"),
    ],
)
def test_processes(pattern, name, executable, outcome):
    globs, thread = compile_globs([pattern]), Thread(1, 2, name, "t", executable=executable)
    assert matches_process(globs, thread) == (outcome != "no")
    assert len(list(notes_on_cuts(thread, (), globs))) == (outcome == "cut")


@pytest.mark.parametrize(
    ("wanted", "excluded", "verdict"),
    [
        (["kafka-*"], [], True),
        (["http-*"], [], False),
        (["kafka-consumer-orders-*"], [], None),
        (["*-orders"], [], None),
        (["kafka-*"], ["*-1"], None),
        (["*-orders"], ["kafka*"], False),
        ([], ["http-*"], True),
    ],
)
def test_a_name_of_which_only_the_start_is_known(wanted, excluded, verdict):
    target = Target(thread_globs=compile_globs(wanted), excluded_globs=compile_globs(excluded))
    assert target.wants_names_from(7, b"kafka-consumer-") is verdict


def test_a_thread_that_is_listed_by_id_needs_no_name():
    target = Target(threads=(Task(7, 0),), thread_globs=compile_globs(["a"]))
    assert [target.wants_names_from(tid, b"") for tid in (7, 8)] == [True, None]


def test_stars_do_not_count_towards_the_cut():
    assert compile_glob(b"*a*bcdefghijklmno*p").cut().text == b"*a*bcdefghijklmno*"
