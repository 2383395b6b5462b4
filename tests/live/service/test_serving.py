"""The service as a process and as a server: privileges, systemd, access and bad clients."""

import base64
import contextlib
import http.client
import os
import signal
import socket
import ssl
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.live.recording import count
from tests.live.running import PATIENCE_SECONDS, Running, run_tidprof
from tests.live.sampled_time import about
from tests.live.service.serving import serving
from tests.live.service.workers import Worker, unique_name
from tests.live.tools import default_node
from tidprof.service.http.routes import MAX_CAPTURES
from tidprof.service.http.server import MAX_CONNECTIONS, MAX_THREADS

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
# DAC_READ_SEARCH, SYS_PTRACE, SYSLOG, BPF and CHECKPOINT_RESTORE; NET_ADMIN is for delays.
NEEDED, NET_ADMIN = sum(1 << bit for bit in (2, 19, 34, 39, 40)), 1 << 12


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guarded")
    config = directory / "tidprof.toml"
    config.write_text('allowed_hosts = "Proxy.example"\n[auth]\ntoken_file = "token"\n')
    with Worker() as worker, serving("--config", config, "-p", worker.pid) as served:
        served.worker, served.token_file = worker, directory / "token"
        served.token = served.token_file.read_text().strip()
        served.bearer = {"Authorization": f"Bearer {served.token}"}
        yield served


def send(served, data):
    host, _, port = served.address.rpartition(":")
    connection = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
    connection.sendall(data)
    return connection


def capabilities(task):
    lines = (line.split() for line in (task / "status").read_text().splitlines())
    return {line[0][3:6]: int(line[1], 16) for line in lines if line[0].startswith("Cap")}


def test_the_token_guards_what_shows_stacks(guarded):
    assert stat.S_IMODE(guarded.token_file.stat().st_mode) == 0o600
    basic = "Basic " + base64.b64encode(f"me:{guarded.token}".encode()).decode()
    for path in ("/", "/profile", "/debug/pprof/profile?seconds=0.1"):
        for wrong in ("", "Bearer ", f"Bearer {guarded.token}x", "Basic é", guarded.token):
            answer = guarded.get(path, {"Authorization": wrong})
            assert answer.status == 401
            assert answer.headers["WWW-Authenticate"].startswith("Basic ")
        assert guarded.get(path, guarded.bearer).status == 200
        assert guarded.get(path, {"Authorization": basic}).status == 200
    assert guarded.get("/metrics").status == guarded.get("/healthz").status == 200


def test_the_host_header_is_checked(guarded):
    for host in ("localhost:1", "[::1]:9947", "127.0.0.1", "proxy.example:443"):
        assert guarded.get("/metrics", {"Host": host}).status == 200
    for host in ("rebound.example", "localhost.rebound.example:9947", "127.0.0.1.example"):
        assert guarded.get("/metrics", {"Host": host}).status == 403


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("/profile?last=soon", "'last' must be a duration"),
        ("/profile?lats=5m", "Did you mean 'last'?"),
        ("/profile?from=2&to=1", "later than"),
        ("/profile?from=5:28+pm", "like now, now-2m"),
        ("/profile?before_from=now-2m", "needs both"),
        ("/profile?before_from=now-2m&before_to=now&format=pprof", "tidprof diff"),
        ("/profile?format=png", "html, folded, pprof"),
        ("/profile?target=%ff%0a", r"no target '\xff\x0a'"),
        ("/debug/pprof/profile?seconds=0", "above 0"),
        ("/debug/pprof/profile?seconds=9999", "300 at most"),
        ("/debug/pprof/profile?pid=1", "no parameter 'pid'"),
    ],
)
def test_a_bad_parameter_gets_a_reason(guarded, path, why):
    answer = guarded.get(path, guarded.bearer)
    assert answer.status == 400
    assert why in answer.text


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01\x02\x00", b"400"),
        (b"GET / HTTP/9\r\n\r\n", b"400"),
        (b"POST /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n", b"405"),
        (b"GET /debug/pprof/heap HTTP/1.0\n\n", b"404"),
        (b"GET /" + b"a" * 32768 + b" HTTP/1.0\r\n\r\n", b"431"),
    ],
    ids=range(5),
)
def test_a_bad_request_is_answered(guarded, data, status):
    with send(guarded, data) as connection:
        assert connection.recv(100).split()[1] == status


def test_stalled_and_greedy_clients_stop_neither_sampling_nor_scrapes(guarded):
    capture = "/debug/pprof/profile?seconds="
    waiting = f"GET {capture}300 HTTP/1.0\r\nAuthorization: Bearer {guarded.token}\r\n\r\n".encode()

    def await_status(wanted):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while guarded.get(f"{capture}0.01", guarded.bearer).status != wanted:
            assert time.monotonic() < deadline

    with contextlib.ExitStack() as stack:
        for _ in range(MAX_CAPTURES + 2):
            stack.enter_context(send(guarded, waiting))
        time.sleep(0.5)
        await_status(429)
        stalled = [
            stack.enter_context(send(guarded, b"GET /me")) for _ in range(MAX_CONNECTIONS + 50)
        ]
        guarded.worker.do("first 0.5")
        time.sleep(0.3)
        scrape = guarded.scrape()
        # The scrape has not waited for the stalled clients' time to run out.
        stalled[-1].sendall(b"trics HTTP/1.0\r\n\r\n")
        assert stalled[-1].recv(100).split()[1] == b"200"
        assert stalled[0].recv(100) == b""
        assert len(os.listdir(f"/proc/{guarded.pid}/task")) < MAX_THREADS + 10
    assert scrape.total("tidprof_samples_total") in about(0.5, 99)
    await_status(200)


def test_tls_and_a_guarded_scrape(tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tidprof "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "token").write_bytes(b"old\r\n")
    (config := tmp_path / "tidprof.toml").write_text(
        '[tls]\ncertificate_file = "cert.pem"\nkey_file = "key.pem"\n'
        '[auth]\ntoken_file = "token"\nprotect_metrics = true\n'
    )
    trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    with serving("--config", config, "--process", unique_name()) as served:

        def status(token):
            connection = http.client.HTTPSConnection(served.address, context=trust)
            return served.get("/metrics", {"Authorization": f"Bearer {token}"}, connection).status

        assert served.url.startswith("https://")
        with send(served, b""):  # never starts its handshake
            assert (status("old"), status("new")) == (200, 401)
        (tmp_path / "token").write_text("new")
        served.reload()
        assert (status("old"), status("new")) == (401, 200)
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            served.get("/healthz")


def test_a_unix_socket_is_taken_over_after_a_crash_but_not_from_the_living(tmp_path):
    path, target = tmp_path / "http", ("--process", unique_name())
    with serving(*target, listen=f"unix:{path}", status=-9) as served:
        second = run_tidprof("serve", *target, "--listen", f"unix:{path}")
        served.tidprof.process.kill()
    assert second.status == 1
    assert "Address already in use" in second.stderr
    with serving(*target, listen=f"unix:{path}") as served:
        connection = http.client.HTTPConnection("any.name")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(path))
        assert served.get("/healthz", connection=connection).body == b"ok\n"
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert not path.exists()


@pytest.mark.parametrize(
    ("public", "warning"),
    [("true", "open to the network without a token or TLS"), ("false", "but not profiles")],
)
def test_an_exposed_address_gets_a_warning(tmp_path, public, warning):
    (config := tmp_path / "tidprof.toml").write_text(f"auth.public = {public}")
    arguments = "--config", config, "--process", unique_name()
    # In a network namespace of its own, it is exposed to nothing.
    with serving(*arguments, listen=":0", prefix=("unshare", "--net")) as served:
        assert warning in served.tidprof.stderr


def test_systemd_hears_of_each_state(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path := str(tmp_path / "notify"))
        systemd.settimeout(PATIENCE_SECONDS)
        environment = {**os.environ, "NOTIFY_SOCKET": path, "WATCHDOG_USEC": "4000000"}

        def next_state():
            while (message := systemd.recv(4096)) == b"WATCHDOG=1":
                pass
            return message

        with serving("--process", unique_name(), env=environment) as served:
            assert next_state().startswith(b"READY=1\nSTATUS=sampling at 99 Hz")
            assert systemd.recv(4096) == systemd.recv(4096) == b"WATCHDOG=1"
            served.reload()
            assert next_state().startswith(b"RELOADING=1\nMONOTONIC_USEC=")
            assert next_state().startswith(b"READY=1")
        assert next_state() == b"STOPPING=1"


def test_a_stuck_pipeline_fails_its_health_check_and_feeds_no_watchdog(tmp_path):
    stuck = (
        "import signal, sys, time; from tidprof.cli.main import main; del sys.argv[1:4];"
        "signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600)); main()"
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path := str(tmp_path / "notify"))
        environment = {**os.environ, "NOTIFY_SOCKET": path, "WATCHDOG_USEC": "4000000"}
        options = {"prefix": (sys.executable, "-c", stuck), "env": environment, "status": -9}
        with serving("--process", unique_name(), **options) as served:
            served.tidprof.process.send_signal(signal.SIGUSR1)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while served.get("/healthz").status != 503:
                assert time.monotonic() < deadline
                time.sleep(0.5)
            assert served.get("/metrics").status == 200
            served.tidprof.process.kill()
        systemd.setblocking(False)
        messages = []
        with contextlib.suppress(BlockingIOError):
            while True:
                messages.append(systemd.recv(4096))
    assert messages.count(b"WATCHDOG=1") <= 2


def readable_checkout():
    """Its children have no capabilities, so another user's agent must be installed readably."""
    checkout = Path(__file__).parents[3]
    closed = [p for p in (checkout, *checkout.parents) if not p.stat().st_mode & stat.S_IXOTH]
    if not closed:
        return ()
    # In a mount namespace of its own, an open directory with the same contents takes its place.
    script = f"""
        set -e; exec 3< {checkout}; umask 022
        mount -t tmpfs -o mode=755 none {closed[-1]}; mkdir -p {checkout}
        for name in .venv agent bpf; do
            mkdir {checkout}/$name; mount -c --bind /proc/self/fd/3/$name {checkout}/$name
        done
        exec 3<&-; cd /; exec "$@"
    """
    return "unshare", "--mount", "sh", "-c", script, "sh"


@pytest.mark.parametrize("as_root", [True, False])
def test_no_thread_or_child_keeps_more_capabilities_than_it_needs(as_root):
    granted = "+sys_admin,+bpf,+perfmon,+sys_ptrace,+dac_read_search,+syslog,+checkpoint_restore"
    as_nobody = (*NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}")
    prefix = () if as_root else (*readable_checkout(), *as_nobody)
    name, other_user = unique_name(), ("setpriv", "--reuid=12345")
    with (
        serving("--process", name, "--process", f"{name}+", prefix=prefix) as served,
        Worker(name, prefix=other_user) as worker,
        # A C++ program, whose names start the demangler.
        Running(
            default_node(), f"--title={name}+", "-e", "for (;;) JSON.stringify(process.versions)"
        ),
    ):
        worker.do("first 0.5")
        served.scrape_until(
            lambda scrape: any("::" in s.labels.get("function", "") for s in scrape.samples)
        )
        # While the agent reads node's symbols, a scrape shows the previous reading of the clocks.
        scrape = served.scrape_until(
            lambda scrape: scrape.total("tidprof_thread_cpu_seconds_total", process=name) >= 0.5
        )
        tasks = Path(f"/proc/{served.pid}/task")
        threads = [capabilities(tasks / str(served.pid))]
        threads += [capabilities(task) for task in sorted(tasks.iterdir())[1:3]]
        children = (tasks / str(served.pid) / "children").read_text().split()
        helpers = [capabilities(Path("/proc", child)) for child in children]
        lines = served.folded("last=1m")
    for thread in threads:
        assert thread["Prm"] & ~NET_ADMIN == thread["Eff"] & ~NET_ADMIN == NEEDED
        assert thread["Inh"] == thread["Amb"] == 0
    assert [helper["Prm"] for helper in helpers] == [1 << 2 if as_root else 0]
    assert count(lines, lambda line: line.holds("_start", "main", "first")) in about(0.5, 99)
    used = scrape.total("tidprof_thread_cpu_seconds_total", process=name)
    assert used == pytest.approx(0.5, rel=0.1)
    assert scrape.total("tidprof_bpf_map_entries", map="mappings") > 0
