"""Debian's PostgreSQL, nginx and Redis under load: at least 99% of their stacks are whole."""

import os
import signal
from pathlib import Path

from tests.live.recording import assert_share, count, recording
from tests.live.running import PATIENCE_SECONDS
from tests.live.servers import run, server

SECONDS = 2
NGINX_CONFIG = """
daemon off; pid nginx.pid; worker_processes 2; events {{}}
http {{
    access_log access.log; gzip on; gzip_types *;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root .; rewrite ^/(\\w+)/\\d+$ /$1.txt; }}
}}
"""


def assert_whole_under(running, function, home, *load):
    with recording("-p", running.pid, "--children", "--no-source", rate=1999) as recorded:
        run(home, *load)
        recorded.tidprof.process.send_signal(signal.SIGINT)

    print(recorded.summary["total"])
    assert_share(recorded.lines, lambda line: not line.cut, 0.997, minimum_samples=1000)
    assert count(recorded.lines, lambda line: function in line.frames) > 100


def test_postgresql(home, port):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    run(home, programs / "initdb", "--no-sync", "-D", "data")
    options = ("-D", "data", "-p", port, "-h", "127.0.0.1", "-k", "", "-c", "fsync=off")
    bench = (programs / "pgbench", "-h", "127.0.0.1", "-p", port)
    with server(home, port, programs / "postgres", *options) as postgres:
        run(home, programs / "pg_isready", *bench[1:], "-t", PATIENCE_SECONDS)
        run(home, *bench, "-i", "postgres")
        load = (*bench, "-c", 4, "-T", SECONDS, "postgres")
        assert_whole_under(postgres, "PortalRun", home, *load)


def test_nginx(home, port):
    (home / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))
    (home / "page.txt").write_text(os.urandom(1000).hex())
    command = ("/usr/sbin/nginx", "-p", home, "-c", "nginx.conf", "-e", "error.log")
    with server(home, port, *command) as nginx:
        url = f"http://127.0.0.1:{port}/page/1"
        load = ("wrk", "-t", 1, "-d", SECONDS, "-H", "Accept-Encoding: gzip", url)
        assert_whole_under(nginx, "deflate", home, *load)


def test_redis(home, port):
    options = ("--bind", "127.0.0.1", "--port", port, "--save", "1", "1")
    with server(home, port, "redis-server", *options) as redis:
        load = ("redis-benchmark", "-p", port, "-n", 12_000, "-r", 10_000, "-P", 4)
        assert_whole_under(redis, "processCommand", home, *load)
