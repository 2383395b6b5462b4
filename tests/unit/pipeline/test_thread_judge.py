"""Which targets get a record, given the looks at its thread before and after it."""

from tidprof.kernel.records import Identity, ProcessKey
from tidprof.pipeline.name_history import NameHistory
from tidprof.pipeline.process_names import ProcessNames
from tidprof.pipeline.thread_judge import ThreadJudge
from tidprof.profile.findings import Findings
from tidprof.profile.model import Thread
from tidprof.runtimes.thread_index import ThreadIndex
from tidprof.targets.globs import compile_globs
from tidprof.targets.target import Target

KEY = ProcessKey(0, 1, 0)
ORDERS, PAYMENTS = "kafka-consumer-orders", "kafka-consumer-payments"


def history_of(*looks, inherited=None):
    """Each look is a time, the kernel's name and the runtime's."""
    history = NameHistory(b"", 0, inherited_name=inherited)
    for moment, kernel_name, name in looks:
        history.add(moment, kernel_name.encode(), name and name.encode())
    return history


def verdict(pattern, history, moment, kernel_name):
    """The name under which the record is kept, or "dropped" or "undecided"."""
    judge = ThreadJudge([Target(thread_globs=compile_globs([pattern]))], Findings())
    identity = Identity(KEY, Thread(1, 2, "app", kernel_name), 1)
    found = judge.judge(identity, moment, ProcessNames(KEY, "app", ""), history)
    return "dropped" if found.rejecting else "undecided" if found.undecided else found.thread.name


def test_a_record_between_two_names_is_undecided_unless_both_agree():
    history = history_of((10, "app", ORDERS), (20, "app", ORDERS), (30, "app", PAYMENTS))
    moments = 5, 15, 22, 28, 35
    assert [verdict(ORDERS, history, at, "app") for at in moments] == [
        *(ORDERS, ORDERS, "undecided", "undecided", "dropped"),
    ]
    assert [verdict("kafka*", history, at, "app") for at in (22, 28)] == [ORDERS, PAYMENTS]


def test_the_kernels_name_tells_on_which_side_of_a_rename_a_record_is():
    history = history_of((10, "idle", "idle"), (30, ORDERS[:15], ORDERS))
    assert verdict(ORDERS, history, 11, ORDERS[:15]) == ORDERS
    assert verdict(ORDERS, history, 29, "idle") == "dropped"


def test_a_name_that_was_never_read_is_not_guessed():
    history = history_of(inherited=b"parent")
    assert verdict(ORDERS, history, 1, ORDERS[:15]) == "undecided"
    assert verdict("kafka-*", history, 1, ORDERS[:15]) == ORDERS[:15]
    assert verdict("http-*", history, 1, ORDERS[:15]) == "dropped"
    assert verdict("short", history, 1, "short") == "short"
    assert verdict("parent", history, 1, "parent") == "undecided"
    assert verdict(ORDERS, history, 1, "app") == "undecided"
    assert verdict("app", history, 1, "app") == "app"


def test_a_new_thread_does_not_go_by_the_name_of_the_one_that_started_it():
    history = history_of((10, "parent", "child"), (20, "child", "child"), inherited=b"parent")
    assert verdict("parent", history, 5, "parent") == "dropped"
    assert verdict("child", history, 5, "parent") == "child"


def test_a_thread_that_was_looked_at_only_before_it_told_the_kernel_its_name():
    history = history_of((10, "app", ORDERS), inherited=b"app")
    history.note_kernel_name(ORDERS[:15].encode())
    assert (
        verdict(ORDERS, history, 20, ORDERS[:15]) == verdict(ORDERS, history, 15, "app") == ORDERS
    )
    assert verdict("app", history, 15, "app") == "dropped"


def test_a_name_left_in_the_kernel_by_a_rename_does_not_match():
    history = history_of((10, "old", "old"), (20, "old", "new"), (30, "old", "newer"))
    assert verdict("old", history, 35, "old") == "dropped"


def test_a_thread_that_its_runtime_does_not_know_has_the_kernels_name():
    history = history_of((10, "tokio-runtime-w", None))
    assert verdict("tokio-runtime-worker", history, 5, "tokio-runtime-w") == "tokio-runtime-w"


def test_a_name_given_to_the_kernel_says_more_than_a_number():
    assert verdict("*", history_of((10, "io", "Thread-3 (run)")), 5, "io") == "io"
    assert verdict("*", history_of((10, "app", "Thread-3 (run)")), 5, "app") == "Thread-3 (run)"


def test_a_numbered_thread_is_shown_from_its_start_by_the_name_that_chose_it():
    for inherited in ("app", "parent"):
        looks = (10, inherited, "Thread-3 (run)"), (20, "io", "Thread-3 (run)")
        history = history_of(*looks, inherited=inherited.encode())
        assert verdict("io", history, 5, inherited) == verdict("io", history, 25, "io") == "io"
        assert verdict(inherited, history, 5, inherited) == "dropped"


def test_the_index_reads_only_newcomers_and_notices_a_reused_address():
    tids, reads = {address: address + 1000 for address in range(1, 500)}, []
    index = ThreadIndex(lambda: list(tids), lambda address: reads.append(address) or tids[address])
    assert index.find(1001) == 1
    reads.clear()
    del tids[7]
    tids[7] = 2000
    assert (index.find(2000), index.find(1007), index.find(1250)) == (7, None, 250)
    tids[600] = 0  # it cannot be read just now
    tids[601] = 2002
    assert index.find(2001) is None
    tids[600] = 2001
    assert index.find(2001) == 600
    reads.clear()
    assert index.find(3000) is None
    assert len(reads) == 1
