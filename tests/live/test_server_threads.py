"""The threads of Tomcat, gunicorn and uvicorn under load, by the names that those gave them."""

import os
import re
import signal
import sys
from pathlib import Path

from tests.live.recording import assert_share, count, recording
from tests.live.running import run_tidprof
from tests.live.servers import run, server
from tests.live.test_dump import dump, functions
from tests.live.workloads import WORKLOADS

TOMCAT = Path("/usr/share/tomcat10")
SERVER_XML = """<Server port="-1"><Service name="Catalina">
<Connector address="127.0.0.1" port="{port}" compression="force"/>
<Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine>
</Service></Server>"""
WEB_XML = """<web-app><servlet><servlet-name>files</servlet-name>
<servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class></servlet>
<servlet-mapping><servlet-name>files</servlet-name><url-pattern>/</url-pattern></servlet-mapping>
</web-app>"""
# Python's own environment may be closed to other users.
AS_CALLER = {}


def load(home, port, seconds):
    run(home, "wrk", "-t", 1, "-c", 4, "-d", seconds, f"http://127.0.0.1:{port}/page.txt")


def record_under_load(running, home, port, *options):
    with recording("-p", running.pid, "--no-source", *options, rate=999) as recorded:
        load(home, port, 2)
        recorded.tidprof.process.send_signal(signal.SIGINT)
    recorded.names = {entry["thread"] for entry in recorded.summary["threads"]}
    return recorded


def test_tomcats_workers_without_its_poller_and_acceptor(home, port):
    for name, text in {
        "conf/server.xml": SERVER_XML.format(port=port),
        "conf/web.xml": WEB_XML,
        "webapps/ROOT/page.txt": os.urandom(1000).hex(),
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    classes = f"{TOMCAT}/lib/*:{TOMCAT}/bin/*"
    main = "org.apache.catalina.startup.Bootstrap"
    with server(home, port, "java", f"-Dcatalina.base={home}", "-cp", classes, main) as tomcat:
        load(home, port, 1)
        recorded = record_under_load(tomcat, home, port, "--thread", "http-nio-*-exec-*")
        stacks = dump("-p", tomcat.pid, "--thread", "http-nio-*", "--thread", "main")

    def has(text):
        return lambda line: any(text in frame for frame in line.frames)

    prefix = f"http-nio-127.0.0.1-{port}"
    assert len(recorded.names) > 1
    assert all(re.fullmatch(rf"{prefix}-exec-\d+", name) for name in recorded.names)
    assert_share(recorded.lines, has("ThreadPoolExecutor.runWorker"), 0.97)
    assert count(recorded.lines, has("NioEndpoint$Poller.run")) == 0
    assert {entry["subject"] for entry in recorded.summary["threads"]} == {main}
    for name, function in (
        (f"{prefix}-Poller", "org.apache.tomcat.util.net.NioEndpoint$Poller.run()"),
        (f"{prefix}-Acceptor", "org.apache.tomcat.util.net.Acceptor.run()"),
        ("main", "org.apache.catalina.core.StandardServer.await()"),
    ):
        assert function in functions(stacks[name])


def test_the_threads_of_gunicorns_workers(home, port):
    options = "--workers", 2, "--threads", 2, "--bind", f"127.0.0.1:{port}"
    command = sys.executable, "-m", "gunicorn", *options, "--pythonpath", WORKLOADS / "python"
    with server(home, port, *command, "web:wsgi", user=AS_CALLER) as gunicorn:
        choice = "--children", "--exclude-thread", "MainThread"
        recorded = record_under_load(gunicorn, home, port, *choice)
        listing = run_tidprof("threads", "-p", gunicorn.pid, "--children", "--thread", "MainThread")

    assert {"ThreadPoolExecutor-0_0", "ThreadPoolExecutor-0_1"} <= recorded.names
    assert not [entry for entry in recorded.summary["threads"] if entry["main"]]
    assert_share(recorded.lines, lambda line: line.holds("_worker_[j]"), 0.98)
    assert count(recorded.lines, lambda line: line.holds("wsgi_[j]", "resize_[j]")) > 500
    assert listing.stdout.count(" gunicorn ") == listing.stdout.count("MainThread") == 3


def test_one_of_uvicorns_executors(home, port):
    options = "--port", port, "--lifespan", "off", "--app-dir", WORKLOADS / "python"
    command = sys.executable, "-m", "uvicorn", *options, "web:asgi"
    with server(home, port, *command, user=AS_CALLER) as uvicorn:
        recorded = record_under_load(uvicorn, home, port, "--thread", "background-jobs-thumb*")

    assert recorded.names == {"background-jobs-thumbnails_0", "background-jobs-thumbnails_1"}
    assert count(recorded.lines, lambda line: line.holds("add_up_[j]")) == 0
    assert_share(recorded.lines, lambda line: line.holds("resize_[j]"), 0.8)
    table = recorded.tidprof.stdout.partition("function, and its first line\n")[2].splitlines()
    assert table[0].split()[2:4] == ["[interpreted]", "spin.<locals>.<genexpr>"]
    assert not [row for row in table[:5] if "python3" in row]
