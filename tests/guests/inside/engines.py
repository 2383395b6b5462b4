"""--container with real Podman, Docker and containerd, and tidprof's own image under them."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.guests.inside.layout import HOME
from tests.guests.inside.machine import (
    SAMPLES,
    assert_runs,
    count_at_work,
    load_modules,
    output_of,
    run,
    wait_for,
)
from tests.live.recording import count, parse_folded
from tests.live.running import run_tidprof
from tests.live.service.serving import serving
from tidprof import __version__

PYTHON, TIDPROF = "localhost/python:test", f"localhost/tidprof:{__version__}"
CAPABILITIES = "BPF,PERFMON,SYS_ADMIN,SYS_PTRACE,DAC_READ_SEARCH,CHECKPOINT_RESTORE,SYSLOG"
# As docs/containers.md has them.
PRIVILEGES = {
    "pid": ["--pid=host"],
    "cgroups": ["--cgroupns=host"],
    "capabilities": ["--cap-drop=ALL", *(f"--cap-add={each}" for each in CAPABILITIES.split(","))],
    "apparmor": ["--security-opt=apparmor=unconfined"],
    "seccomp": ["--security-opt=seccomp=unconfined"],
}


@pytest.fixture(scope="module", autouse=True)
def engines():
    load_modules()
    Path("/etc/docker").mkdir(exist_ok=True)
    # Its files are not in their usual place, as on many hosts.
    settings = (
        '{"data-root": "/srv/docker", "iptables": false, "ip6tables": false, "bridge": "none"}'
    )
    Path("/etc/docker/daemon.json").write_text(settings)
    with open("/etc/group", "a") as groups:
        groups.write("docker:x:999:\n")
    run("systemctl", "start", "docker")
    for engine in ("podman", "docker"):
        for image in ("python", "tidprof"):
            run(engine, "load", "--quiet", "--input", HOME / f"{image}.tar")


@contextlib.contextmanager
def container(engine, name, function):
    options = "--detach", "--network=none", "--cpus=0.3", "--user=1000", f"--name={name}"
    try:
        yield output_of(engine, "run", *options, PYTHON, function).strip()
    finally:
        run(engine, "rm", "--force", name)


def from_the_image(engine, *arguments, without=(), more=()):
    options = [word for name, words in PRIVILEGES.items() if name not in without for word in words]
    command = [engine, "run", "--rm", "--network=none", *options, *more, TIDPROF, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_a_container_is_followed_and_its_busy_neighbour_stays_out(engine):
    def await_samples(served):
        enough = served.scrape().total(SAMPLES, container="web") + 300
        return wait_for(lambda: (s := served.scrape()).total(SAMPLES) > enough and s)

    with container(engine, "web-neighbour", "mine_coins"), serving("--container", "web") as served:
        with container(engine, "web", "serve_orders"):
            await_samples(served)
            first = served.folded("last=1h")
            run(engine, "restart", "web")
            await_samples(served)
        with container(engine, "web", "serve_new_orders"):
            scrape = await_samples(served)
            wait_for(lambda: count_at_work(served.folded("last=1h"), "serve_new_orders") > 100)
        lines = served.folded("last=1h&container=web")

    assert_runs(first, "serve_orders")
    assert count(lines, lambda line: line.holds_function("serve_new_orders")) > 100
    assert not count(lines, lambda line: line.holds_function("mine_coins"))
    assert {tuple(each.labels) for each in scrape.select(SAMPLES)} == {
        ("container", "process", "target", "thread")
    }
    assert scrape.by("container", SAMPLES).keys() == {"web"}
    assert "conmon" not in scrape.by("process", SAMPLES)


def test_a_container_of_ctr():
    run("ctr", "images", "import", HOME / "python.tar")
    program = "/usr/bin/python3", "/busy_service.py", "serve_orders"
    run("ctr", "run", "--detach", "--null-io", PYTHON, "plain", *program)
    try:
        dumped = run_tidprof("dump", "--container", "plain")
    finally:
        run("ctr", "tasks", "delete", "--force", "plain")

    assert "Process" in dumped.stdout, dumped.stderr
    assert "plain: python3 busy_service.py" in dumped.stdout


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_the_image_profiles_another_container_by_its_id(engine):
    with container(engine, "web", "serve_orders") as container_id:
        chosen = "--container", container_id[:12]
        recorded = from_the_image(engine, "record", *chosen, "-d", "20", "-o", "-")

    assert recorded.returncode == 0, recorded.stderr
    assert_runs(parse_folded(recorded.stdout), "serve_orders")


@pytest.mark.parametrize(
    ("without", "more", "topic", "fix"),
    [
        ("pid", [], "PIDs", "--pid=host"),
        ("cgroups", [], "cgroups", "--cgroupns=host"),
        ("capabilities", [], "privileges", "CAP_BPF"),
        ("", ["--tmpfs=/sys/kernel:notmpcopyup"], "/sys", "-v /sys:/sys:ro"),
    ],
)
def test_doctor_names_what_a_container_lacks(without, more, topic, fix):
    report = from_the_image("podman", "doctor", without=[without], more=more).stdout
    flaws = [line.split(None, 1)[1] for line in report.splitlines() if line[:4] in ("warn", "fail")]

    assert any(line.startswith(topic) and fix in line for line in flaws), report


def test_doctor_names_apparmor_where_it_hides_the_names():
    with container("docker", "web", "serve_orders"):
        confined = from_the_image("docker", "doctor", without=["apparmor"]).stdout
        free = from_the_image("docker", "doctor").stdout

    assert "AppArmor" in confined
    assert "AppArmor" not in free
    assert "'web'" in free
