"""--container, --pod and globs of cgroups, as the agent follows them."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import time

from tests.live.containers import conmon, container, container_cgroup, name_in_cri_o
from tests.live.recording import count, recording
from tests.live.running import Running, run_tidprof
from tests.live.sampled_time import about
from tests.live.service.workers import Worker, own_cgroup, unique_name

RATE = 499
# The most of a new container's first work that may be missed.
FOLLOWED_WITHIN_SECONDS = 2


def stop(recorded):
    recorded.tidprof.process.send_signal(signal.SIGINT)


def samples_by_container(recorded):
    found = {}
    for (thread, _), weight in recorded.profile.stacks.items():
        found[thread.container_name] = found.get(thread.container_name, 0) + weight.samples
    return found


def test_a_rollout_is_followed_and_other_pods_never_appear():
    shop = unique_name()
    others = [(shop, "db-1", "app"), (shop, "web-1", "sidecar"), (f"{shop}x", "web-1", "app")]
    with (
        own_cgroup() as root,
        container(root, name_in_cri_o(shop, "web-1", "app")) as old,
        recording("--pod", f"{shop}/web-*", "--container", "app") as recorded,
    ):
        old.do("first 0.3")
        for name in [*others, (shop, "web-1", "POD")]:
            with container(root, name_in_cri_o(*name), "bystander") as bystander:
                bystander.do("first 0.1")
        with container(root, name_in_cri_o(shop, "web-2", "app")) as new:
            new.do(f"first {FOLLOWED_WITHIN_SECONDS}")
            new.do("second 0.3")
        stop(recorded)
    found = samples_by_container(recorded)

    assert found.keys() == {(shop, "web-1", "app"), (shop, "web-2", "app")}
    assert found[shop, "web-1", "app"] in about(0.3, RATE)
    assert count(recorded.lines, lambda line: line.holds("second")) in about(0.3, RATE)
    assert {each["pod"] for each in recorded.summary["threads"]} == {"web-1", "web-2"}
    assert f"{shop}/web-2/app: phases" in recorded.tidprof.stdout


def test_a_name_that_is_written_after_its_cgroup_is_found():
    name, container_id = unique_name(), secrets.token_hex(32)
    with own_cgroup() as root, recording("--container", name) as recorded:
        (cgroup := root / container_id).mkdir()
        with Worker("late", cgroup) as worker:
            time.sleep(0.5)
            with conmon(container_id, name):
                time.sleep(FOLLOWED_WITHIN_SECONDS)
                worker.do("second 0.3")
        stop(recorded)

    assert "no process matches yet" in recorded.tidprof.stderr
    assert count(recorded.lines, lambda line: line.holds("second")) in about(0.3, RATE)


def test_brief_processes_in_brief_subgroups_have_their_containers_name():
    name = unique_name()
    busy = 'echo $$ > "$0/cgroup.procs"; i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done'
    with (
        own_cgroup() as root,
        container_cgroup(root, name) as cgroup,
        recording("--container", name) as recorded,
    ):
        for number in range(40):
            # One that looks like another container is still this one's.
            (inner := cgroup / f"docker-{number:064x}.scope").mkdir()
            subprocess.run(["sh", "-c", busy, inner], check=True)
            inner.rmdir()
        stop(recorded)
    found = samples_by_container(recorded)

    assert found.keys() == {("", "", name)}
    assert found["", "", name] > 20


def test_a_container_that_only_waits_is_followed_too():
    name = unique_name()
    with own_cgroup() as root, recording("--container", name, "--mode", "wall") as recorded:
        (cgroup := root / (container_id := secrets.token_hex(32))).mkdir()
        # It is already in its wait when its name appears.
        with Worker("idle", cgroup), conmon(container_id, name):
            time.sleep(FOLLOWED_WITHIN_SECONDS + 0.5)
            stop(recorded)
            recorded.tidprof.finish()

    (thread,) = (each for each in recorded.summary["threads"] if each["process"] == "idle")
    assert thread["container"] == name
    assert thread["off_cpu_seconds"] > 0.5


def test_a_glob_matches_present_and_future_cgroups_and_their_descendants():
    with own_cgroup() as root:
        (root / "job-1.scope").mkdir()
        places = {"old": "job-1.scope", "new": "job-2.scope", "below": "job-3.scope/payload"}
        places |= {"near": "job-4.scopes", "deeper": "a/job-5.scope"}
        with recording("--cgroup", f"/{root.name}/job-*.scope") as recorded:
            for place in places.values():
                (root / place).mkdir(parents=True, exist_ok=True)
            time.sleep(FOLLOWED_WITHIN_SECONDS)
            for process, place in places.items():
                with Worker(process, root / place) as worker:
                    worker.do("first 0.2")
            stop(recorded)

    assert {line.process for line in recorded.lines} - {"sh"} == {"old", "new", "below"}
    assert samples_by_container(recorded).keys() == {("", "", "")}


def test_every_command_takes_them(tmp_path):
    shop, saved = unique_name(), tmp_path / "a.pb.gz"
    chosen = "--pod", f"{shop}/web-1"
    with (
        own_cgroup() as root,
        container(root, name_in_cri_o(shop, "web-1", "app"), "wanted") as web,
        container(root, name_in_cri_o(shop, "db-1", "app"), "other") as database,
    ):
        for worker in (web, database):
            worker.send("first 60")
        listed = run_tidprof("threads", "-d", 0.01, *chosen).stdout
        dumped = json.loads(run_tidprof("dump", "--json", *chosen).stdout)
        shown = run_tidprof("top", "-n", 1, "-i", 0.3, *chosen).stdout
        checked = run_tidprof("doctor", *chosen).stdout
        run_tidprof("record", "--pod", f"{shop}/*", "-d", 0.5, "-o", saved)
        misspelt = run_tidprof("threads", "-d", 0.01, "--pod", f"{shop}/web")

    assert [row.split()[0] for row in listed.splitlines()[1:]] == [str(web.pid)]
    assert f"{shop}/web-1/app" in listed
    assert "wanted" in shown
    assert "other" not in shown
    assert '"pod": "web-1"' in json.dumps(dumped)
    assert "db-1" not in json.dumps(dumped)
    assert f"{web.pid} is wanted" in checked
    assert f"{database.pid} is" not in checked
    assert f"'{shop}/web-1/app'" in misspelt.stderr
    narrowed = run_tidprof("report", saved, *chosen, "-o", "-").stdout
    assert {line.partition(";")[0] for line in narrowed.splitlines()} == {"wanted"}
    assert f"There are: '{shop}/db-1/app'" in run_tidprof("diff", saved, saved, "--pod", "x").stderr


def test_a_users_conmon_names_only_that_users_cgroup_and_no_pod():
    shop, user = unique_name(), 65534
    as_user = "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"
    ids = {owner: secrets.token_hex(32) for owner in (0, user)}
    name = name_in_cri_o(shop, "web-1", "app")
    with contextlib.ExitStack() as stack:
        root, workers = stack.enter_context(own_cgroup()), {}
        for owner, container_id in ids.items():
            stack.enter_context(conmon(container_id, name, as_user))
            (cgroup := root / f"user-{owner}/libpod-{container_id}.scope").mkdir(parents=True)
            os.chown(cgroup.parent, owner, owner)
            workers[owner] = stack.enter_context(Worker(cgroup=cgroup))
        rootless = run_tidprof("threads", "-d", 0.01, "--container", name).stdout
        as_a_pod = run_tidprof("threads", "-d", 0.01, "--pod", f"{shop}/*")

    assert [row.split()[0] for row in rootless.splitlines()[1:]] == [str(workers[user].pid)]
    assert as_a_pod.status == 1


def test_a_conmon_in_a_container_names_nothing():
    name, container_id = unique_name(), secrets.token_hex(32)
    with own_cgroup() as root, conmon(container_id, "real") as real:
        program = real.process.args[0]
        (cgroup := root / container_id).mkdir()
        inside = "unshare", "--pid", "--fork", "--kill-child", "sh", "-c", 'echo ready; exec "$@"'
        with Running(*inside, "sh", program, "-c", container_id, "-n", name) as forger:
            forger.await_line("ready")
            with Worker("victim", cgroup):
                listed = run_tidprof("threads", "-d", 0.01, "--container", name)

    assert listed.status == 1
    assert "'real'" in listed.stderr
