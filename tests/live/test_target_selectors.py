"""--process, --unit and --cgroup, as BPF tests them."""

import signal

from tests.live.recording import count, recording
from tests.live.running import run_tidprof
from tests.live.sampled_time import about
from tests.live.service.workers import Worker, own_cgroup, remove_cgroup, unique_name

RATE = 499


def samples_by_process(recorded):
    names = {line.process for line in recorded.lines}
    return {name: count(recorded.lines, lambda line, n=name: line.process == n) for name in names}


def stop(recorded):
    recorded.tidprof.process.send_signal(signal.SIGINT)


def test_a_name_matches_present_and_future_processes_and_no_others():
    name = unique_name()
    with (
        Worker(f"{name}A") as present,
        Worker(f"x{name}") as bystander,
        recording("--process", f"{name}?") as recorded,
    ):
        present.do("first 0.4")
        bystander.do("first 0.2")
        with Worker(f"{name}B") as future:
            future.do("second 0.4")
        stop(recorded)
    found = samples_by_process(recorded)
    assert found.keys() == {f"{name}A", f"{name}B"}
    assert all(samples in about(0.4, RATE) for samples in found.values()), found
    assert 0.4 <= recorded.total("accounted_cpu_seconds", f"{name}B") < 0.42


def test_a_process_enters_and_leaves_by_renaming_itself_even_with_children():
    name = unique_name()
    with Worker() as worker, recording("--process", name, "--children") as recorded:
        worker.do(f"name {name}")
        worker.do("name elsewhere")
        worker.do("first 0.3")
        worker.do(f"name {name}")
        worker.do("second 0.3")
        stop(recorded)
    assert count(recorded.lines, lambda line: line.holds("first")) == 0
    assert count(recorded.lines, lambda line: line.holds("second")) in about(0.3, RATE)
    assert 0.28 < recorded.summary["total"]["accounted_cpu_seconds"] < 0.32


def test_a_unit_is_followed_across_a_restart_and_into_its_subgroups():
    name = unique_name()
    with own_cgroup() as root, recording("--unit", name) as recorded:
        unit, other = root / f"{name}.service", root / f"{name}.service.d"
        other.mkdir()
        for process, place in (("before", unit), ("after", unit), ("below", unit / "payload")):
            place.mkdir(parents=True)
            with Worker(process, place) as worker:
                worker.do("first 0.3")
            remove_cgroup(place)
        with Worker("bystander", other) as bystander:
            bystander.do("first 0.2")
        stop(recorded)
    assert "no process matches yet" in recorded.tidprof.stderr
    found = samples_by_process(recorded)
    assert found.keys() - {"sh"} == {"before", "after", "below"}
    assert all(found[process] in about(0.3, RATE) for process in ("before", "after", "below"))


def test_a_cgroup_matches_its_descendants_but_not_the_same_name_elsewhere():
    with own_cgroup() as root:
        places = {"inside": "a/b", "below": "a/b/c", "above": "a", "twin": "b/a", "near": "a/bb"}
        for place in places.values():
            (root / place).mkdir(parents=True, exist_ok=True)
        with recording("--cgroup", f"/{root.name}/a/b") as recorded:
            for process, place in places.items():
                with Worker(process, root / place) as worker:
                    worker.do("first 0.2")
            stop(recorded)
    assert samples_by_process(recorded).keys() - {"sh"} == {"inside", "below"}


def test_threads_lists_by_name_unit_and_cgroup():
    name = unique_name()
    with own_cgroup() as root:
        (unit := root / f"{name}.service").mkdir()
        with Worker(name, unit) as worker, Worker("bystander", root):
            for selector in (("--process", name), ("--unit", name), ("--cgroup", unit)):
                rows = run_tidprof("threads", "-d", 0.01, *selector).stdout.splitlines()[1:]
                assert [row.split()[0] for row in rows] == [str(worker.pid)]


def test_a_unit_that_cannot_match_is_wrong_usage():
    result = run_tidprof("record", "--unit", "getty@.service", "-o", "-")
    assert result.status == 2
    assert "Name each instance" in result.stderr


def test_a_unit_that_the_system_has_is_not_a_users_or_a_containers():
    name = unique_name()
    with own_cgroup(".slice") as root:
        places = {"system": "", "user": "user@0.service/app.slice", "container": "a.scope"}
        places = {process: root / above / f"{name}.service" for process, above in places.items()}
        for place in places.values():
            place.mkdir(parents=True)
        with Worker("system", places["system"]), recording("--unit", name) as recorded:
            (places["system"] / "payload").mkdir()
            for process, place in (places | {"below": places["system"] / "payload"}).items():
                with Worker(process, place) as worker:
                    worker.do("first 0.2")
            stop(recorded)
    assert samples_by_process(recorded).keys() - {"sh"} == {"system", "below"}
