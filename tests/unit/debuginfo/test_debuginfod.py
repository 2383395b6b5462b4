import time
from types import SimpleNamespace

import pytest

from tests.unit.debuginfo.debug_server import debug_server, sending
from tests.unit.debuginfo.detailed import (
    Sampled,
    code_addresses,
    compile_workload,
    names,
    split_off_debug_file,
)
from tests.unit.elf.programs import parse, run
from tidprof.debuginfo import debuginfod
from tidprof.debuginfo.debuginfod import Debuginfod
from tidprof.errors import UsageError


@pytest.fixture
def it(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    program, debug_file = compile_workload(tmp_path, "inlined.c"), tmp_path / "elsewhere" / "debug"
    addresses = code_addresses(program, "^work$")
    split_off_debug_file(program, debug_file)
    it = SimpleNamespace(id=parse(program).build_id, debug_file=debug_file)
    it.sampled = Sampled().sample(program, addresses)

    def finish(*servers):
        monkeypatch.setenv("DEBUGINFOD_URLS", " ".join(server.url for server in servers))
        it.sampled = Sampled().sample(program, addresses)
        return it.sampled.finish(Debuginfod())

    it.finish = finish
    return it


def test_the_first_server_that_has_the_file_names_the_frames(it):
    with (
        debug_server({}) as empty,
        debug_server({it.id: sending(it.debug_file.read_bytes())}) as full,
    ):
        chains = it.finish(empty, full)
    assert ("work", "blend", "stir") in names(chains)
    assert all(chain[0].named for chain in chains)
    assert len(empty.asked) == len(full.asked) == 1
    assert "debuginfod" in it.sampled.findings.sources
    assert not it.sampled.findings.problems


def test_a_second_recording_takes_the_file_from_the_cache(it):
    with debug_server({it.id: sending(it.debug_file.read_bytes())}) as server:
        for _ in range(2):
            assert ("work", "blend", "stir") in names(it.finish(server))
    assert len(server.asked) == 1


def test_a_wrong_file_does_not_stay_in_the_cache(it):
    with debug_server({it.id: sending(b"<html>")}) as server:
        it.finish(server)
    with debug_server({it.id: sending(it.debug_file.read_bytes())}) as server:
        assert ("work", "blend", "stir") in names(it.finish(server))


def test_a_file_with_only_symbols_still_names_them(it):
    run("strip", "--strip-debug", it.debug_file)
    with debug_server({it.id: sending(it.debug_file.read_bytes())}) as server:
        assert names(it.finish(server)) == {("work",)}


def test_the_variable_alone_asks_nobody(it, monkeypatch):
    with debug_server({it.id: sending(it.debug_file.read_bytes())}) as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
        assert not any(chain[0].named for chain in it.sampled.finish())
    assert server.asked == []


def endless(piece, pause):
    def reply(handler):
        handler.send_response(200)
        handler.end_headers()
        while True:
            handler.wfile.write(piece)
            time.sleep(pause)

    return reply


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda good, id: sending(good.replace(id, id[::-1])), "another build"),
        (lambda good, id: sending(b"<html>"), "not an ELF file"),
        (lambda good, id: sending(good[:-100], len(good)), "no server had the file, or sent all"),
        (lambda good, id: sending(good, 1 << 40), "DEBUGINFOD_MAXSIZE"),
        (lambda good, id: endless(bytes(1 << 16), 0), "DEBUGINFOD_MAXSIZE"),
        (lambda good, id: endless(b"x", 0.05), "DEBUGINFOD_MAXTIME"),
        (lambda good, id: lambda handler: handler.send_error(503), "no server had"),
        (lambda good, id: lambda handler: handler.wfile.write(b"\x1b[2J\r\n"), "no server had"),
    ],
)
def test_a_bad_reply_names_nothing(it, monkeypatch, reply, cause):
    monkeypatch.setenv("DEBUGINFOD_MAXSIZE", "200000")
    monkeypatch.setenv("DEBUGINFOD_MAXTIME", "3")
    with debug_server({it.id: reply(it.debug_file.read_bytes(), bytes.fromhex(it.id))}) as server:
        assert not any(chain[0].named for chain in it.finish(server))
    (note,) = it.sampled.findings.notes
    assert cause in note
    assert note.isprintable()


@pytest.mark.parametrize("urls", ["", "file:///tmp", "127.0.0.1", "http://[", "http://a@127.0.0.1"])
def test_unusable_servers_are_refused_at_once(monkeypatch, urls):
    monkeypatch.setenv("DEBUGINFOD_URLS", urls)
    with pytest.raises(UsageError, match="DEBUGINFOD_URLS"):
        Debuginfod()


def test_fedoras_settings_are_accepted(it, monkeypatch):
    for limit in ("MAXSIZE", "MAXTIME", "TIMEOUT"):
        monkeypatch.setenv(f"DEBUGINFOD_{limit}", "0")
    monkeypatch.setattr(debuginfod, "MAX_BYTES", 1)
    enforcing, ignore = SimpleNamespace(url="ima:enforcing"), SimpleNamespace(url="ima:ignore")
    with debug_server({it.id: sending(it.debug_file.read_bytes())}) as server:
        chains = it.finish(enforcing, server, ignore)

    assert chains
    assert all(chain[0].named for chain in chains)
