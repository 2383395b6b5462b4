"""The life of the package, in order. It changes the whole machine, so only a guest runs it."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.guests.inside.layout import HOSTNAME, PACKAGE
from tests.guests.inside.machine import Agent, wait_for
from tests.live.recording import assert_share, count
from tests.live.running import PATIENCE_SECONDS
from tests.live.workloads import build

assert socket.gethostname() == HOSTNAME, "'make test-guests' runs this in a guest"

CONFIG = Path("/etc/tidprof/tidprof.toml")
TOKEN = Path("/var/lib/tidprof/token")
CAP_SYS_ADMIN = 21
TENANT_UNIT = """\
[Service]
Type=exec
User=www-data
PrivateTmp=yes
ExecStart=/usr/bin/tenant /usr/bin/python3
"""


def run(*command, check=True):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert not check or done.returncode == 0, done.stdout
    return done


def shown(unit, name):
    return run("systemctl", "show", "--value", "-p", name, unit).stdout.strip()


def bpf_objects():
    """All that are in the kernel, except those with which systemd confines units."""
    return {
        (kind, each["id"], each.get("name"), each.get("type"))
        for kind in ("prog", "map", "link")
        for each in json.loads(run("bpftool", "--json", kind, "list").stdout)
        if not each.get("type", "").startswith("cgroup")
    }


def wait_until_gone(objects=None):
    """By default, all of them."""
    # bpftool opens each map, and a tail-call array that is opened while it is being cleared may
    # never be freed. So let the agent's go first.
    time.sleep(10)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while left := bpf_objects() if objects is None else objects & bpf_objects():
        assert time.monotonic() < deadline, sorted(left)
        time.sleep(5)


agent = Agent("127.0.0.1:9947", "")


def stacks(query):
    return Agent(agent.address, TOKEN.read_text()).stacks(query)


@pytest.fixture(autouse=True)
def journal():
    """pytest shows it if the test fails."""
    yield
    print(run("journalctl", "--unit=tidprof", "--unit=tenant", "--lines=30").stdout)


def test_the_host_is_as_debian_ships_it():
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    assert Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "3\n"
    assert bpf_objects() == set()


def test_installing_starts_the_agent_which_profiles_itself():
    run("dpkg", "--force-unsafe-io", "--install", PACKAGE)

    assert shown("tidprof", "ActiveState") == "active"
    assert shown("tidprof", "UnitFileState") == "enabled"
    # Emulated, the first drain may take longer than the 10 s after which it counts as stalled.
    wait_for(lambda: agent.get("/healthz").status == 200)
    agent.scrape_until(lambda scrape: scrape.total("tidprof_samples_total", target="tidprof") > 20)


def test_a_restart_takes_a_new_rate():
    # A guest's CPU is some ten times slower than a real one, so a low rate suits the rest too.
    CONFIG.write_text("frequency = 19\n" + CONFIG.read_text())
    run("systemctl", "restart", "tidprof")

    assert "sampling at 19 Hz" in shown("tidprof", "StatusText")
    agent.scrape_until(lambda scrape: scrape.total("tidprof_samples_total", target="tidprof") > 5)


def test_stacks_need_a_token_that_other_users_cannot_read():
    assert agent.get("/profile?last=1m").status == 401
    assert agent.get("/debug/pprof/profile?seconds=1").status == 401
    assert count(stacks("last=5m"), lambda line: line.holds("Py_BytesMain")) > 0
    as_nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    assert "Permission denied" in run(*as_nobody, "cat", TOKEN, check=False).stdout


def test_no_thread_is_root_or_keeps_sys_admin():
    statuses = list(Path(f"/proc/{shown('tidprof', 'MainPID')}/task").glob("*/status"))

    assert len(statuses) > 1
    for status in statuses:
        fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
        assert "0" not in fields["Uid"].split()
        for name in ("CapEff", "CapPrm", "CapInh", "CapAmb"):
            assert not int(fields[name], 16) >> CAP_SYS_ADMIN & 1, (status, name)


def test_systemd_finds_the_unit_sound_and_hardened():
    assert run("systemd-analyze", "verify", "--man=no", "tidprof.service").stdout == ""
    report = run("systemd-analyze", "security", "--threshold=35", "tidprof.service").stdout
    print(re.search("Overall exposure.*", report)[0])


def test_a_reload_adds_a_target_that_matches_nothing_yet():
    pid, before = shown("tidprof", "MainPID"), agent.scrape()
    # From here on, the agent's samples of itself would only slow the guest down.
    idle = CONFIG.read_text() + 'exclude_thread = "*"\n'
    CONFIG.write_text(idle + '[targets.tenant]\nunit = "tenant"\n')
    run("systemctl", "reload", "tidprof")

    after = agent.scrape_until(lambda s: s.select("tidprof_target_threads", target="tenant"))
    assert after.total("tidprof_target_threads", target="tenant") == 0
    assert after.total("tidprof_samples_total") >= before.total("tidprof_samples_total") > 0
    assert shown("tidprof", "MainPID") == pid


def test_a_bad_config_fails_the_reload_and_nothing_else():
    good = CONFIG.read_text()
    CONFIG.write_text(good + "proces = 'x'\n")
    reloading = run("systemctl", "reload", "tidprof", check=False)
    CONFIG.write_text(good)

    assert reloading.returncode != 0
    assert "proces" in run("journalctl", "--unit=tidprof").stdout.split("Reloading")[-1]
    assert agent.get("/healthz").status == 200


@pytest.mark.parametrize("verb", ["start", "restart"])
def test_another_users_unit_with_a_private_perf_map(verb):
    if verb == "start":
        shutil.copy(build("tenant.c"), "/usr/bin")
        Path("/etc/systemd/system/tenant.service").write_text(TENANT_UNIT)
    run("systemctl", verb, "tenant")
    pid = int(shown("tenant", "MainPID"))
    name = f"generated_by_{pid}_[j]"

    def computing():
        lines = stacks("target=tenant&thread=tenant&last=10m")
        return count(lines, lambda line: line.holds(name, "compute")) >= 200 and lines

    def samples(scrape):
        return scrape.total("tidprof_samples_total", target="tenant", thread="tenant")

    enough = samples(agent.scrape()) + 200
    wait_for(lambda: time.sleep(2) or samples(agent.scrape()) >= enough)
    lines = [line for line in wait_for(computing) if "compute" in line.frames]
    true = re.compile(r"_start;.*;main;generated_by_\d+_\[j\];compute")
    assert_share(lines, lambda x: not x.cut and true.fullmatch(";".join(x.user_frames)), 0.999)
    assert list(Path("/tmp").glob("perf-*.map")) == []


def test_kernel_frames_are_named():
    def in_a_read():
        lines = stacks("target=tenant&thread=reader&last=10m")
        return count(lines, lambda line: line.holds("read_directly", "vfs_read_[k]"))

    wait_for(in_a_read)


def test_direct_reads_show_as_a_block_io_delay():
    def delay(scrape):
        kinds = scrape.by("kind", "tidprof_delay_seconds_total", target="tenant")
        return kinds.get("block_io", 0)

    first = delay(agent.scrape_until(delay))
    agent.scrape_until(lambda scrape: delay(scrape) > first)


def test_the_watchdog_is_fed():
    fed_at = shown("tidprof", "WatchdogTimestampMonotonic")
    wait_for(lambda: shown("tidprof", "WatchdogTimestampMonotonic") != fed_at)
    assert shown("tidprof", "NRestarts") == "0"


def test_a_killed_agent_leaves_nothing_in_the_kernel_and_returns():
    pid, loaded, token = shown("tidprof", "MainPID"), bpf_objects(), TOKEN.read_text()
    wait_for(lambda: any(path.stat().st_size for path in TOKEN.parent.rglob("*.pb.gz")))
    killed_at = time.time()
    os.kill(int(pid), signal.SIGKILL)

    assert {kind for kind, *_ in loaded} == {"prog", "map", "link"}
    wait_until_gone(loaded)
    wait_for(lambda: shown("tidprof", "SubState") == "running")
    assert shown("tidprof", "MainPID") != pid
    assert TOKEN.read_text() == token
    agent.scrape_until(lambda scrape: scrape.total("tidprof_samples_total", target="tenant") > 20)
    assert count(stacks(f"from={killed_at - 600:.0f}&to={killed_at:.0f}")) > 0


def test_doctor_names_delayacct_only_when_it_is_off():
    run("systemctl", "stop", "tenant")
    with_it = run("tidprof", "doctor").stdout
    Path("/proc/sys/kernel/task_delayacct").write_text("0")

    assert "delayacct" not in with_it
    assert "delayacct" in run("tidprof", "doctor").stdout


def test_removal_keeps_config_and_history_and_purging_does_not():
    assert run("dpkg", "--verify", "tidprof").stdout.split()[1:] == ["c", str(CONFIG)]
    run("dpkg", "--remove", "tidprof")

    assert shown("tidprof", "ActiveState") == "inactive"
    wait_until_gone()
    assert not Path("/usr/lib/tidprof").exists()
    assert "targets.tenant" in CONFIG.read_text()
    assert TOKEN.exists()

    run("dpkg", "--purge", "tidprof")

    assert run("find", "/etc", "/usr", "/var", "-name", "*tidprof*").stdout == ""
