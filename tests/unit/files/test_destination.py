import errno
import os
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tidprof.errors import TidprofError
from tidprof.files.destination import Destination
from tidprof.files.output_path import ForeignFileError, locate

NOBODY = 65534
PRELUDE = "import os; from tidprof.files.destination import Destination\n"


def command(source):
    return [sys.executable, "-c", PRELUDE + source]


def write(path, data=b"new", owner=None):
    Destination(str(path), owner).write(data)


@pytest.fixture
def existing(tmp_path):
    path = tmp_path / "out.folded"
    path.write_bytes(b"old")
    return path


def test_checking_leaves_no_trace(existing, tmp_path):
    descriptors = os.listdir("/proc/self/fd")
    Destination(str(existing), None)
    Destination(str(tmp_path / "other.html"), None)
    assert list(tmp_path.iterdir()) == [existing]
    assert existing.read_bytes() == b"old"
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_file_is_replaced_whole_and_keeps_its_mode(existing, tmp_path):
    existing.chmod(0o4662)
    with existing.open("rb") as reader:
        write(existing)
        assert reader.read() == b"old"
    assert (existing.read_bytes(), stat.S_IMODE(existing.stat().st_mode)) == (b"new", 0o662)
    assert list(tmp_path.iterdir()) == [existing]


def test_a_new_file_follows_the_umask_and_goes_to_its_owner(tmp_path, monkeypatch):
    owner = (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o027)
    try:
        write("x" * 255, owner=owner)
    finally:
        os.umask(before)
    status = os.stat("x" * 255)
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, *owner)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing/a.html", "directory does not exist"),
        ("missing/", "directory does not exist"),
        ("out.folded/a.html", "not a directory"),
        ("", "it is a directory"),
        ("loop", "symbolic links"),
        ("socket", "socket"),
        ("x" * 256, "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_path_is_refused_before_sampling(existing, monkeypatch, name, cause):
    monkeypatch.chdir(existing.parent)
    os.symlink("loop", "loop")
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind("socket")
    with pytest.raises(TidprofError, match=cause):
        Destination(f"./{name}", None)


@pytest.mark.parametrize(("directory_mode", "name"), [(0o555, "new"), (0o777, "read-only")])
def test_lack_of_permission_is_refused(directory_mode, name):
    source = f"if os.geteuid() == 0: os.setuid({NOBODY})\nDestination({name!r}, None)"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "read-only").touch(0o444)
        os.chmod(directory, directory_mode)
        done = subprocess.run(command(source), cwd=directory, capture_output=True, text=True)
    assert f"TidprofError: cannot write '{name}': permission denied" in done.stderr


def test_a_full_disk_keeps_the_old_file_and_no_temporary(existing, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    destination = Destination(str(existing), None)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(TidprofError, match=r"disk is full\. Free"):
        destination.write(b"new")
    assert list(existing.parent.iterdir()) == [existing]
    assert existing.read_bytes() == b"old"


def test_our_own_links_are_followed_and_kept(existing, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/latest").symlink_to("../out.folded")
    (tmp_path / "door").symlink_to(tmp_path / "sub")
    write(tmp_path / "door/latest")
    assert existing.read_bytes() == b"new"
    assert (tmp_path / "sub/latest").is_symlink()


@pytest.mark.parametrize(("target", "path"), [("out.folded", "link"), (".", "link/out.folded")])
def test_a_strangers_link_is_not_followed(existing, monkeypatch, target, path):
    monkeypatch.chdir(existing.parent)
    os.symlink(target, "link")
    with pytest.raises(ForeignFileError, match="another user"), locate(path, {os.geteuid() + 1}):
        pass


def test_a_fifo_is_written_in_place(tmp_path):
    fifo = tmp_path / "pipe"
    os.mkfifo(fifo)
    destination = Destination(str(fifo), None)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        destination.write(b"new")
        assert reader.read() == b"new"
    assert fifo.is_fifo()


def test_a_device_is_written_in_place():
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb"):
        write(os.ttyname(terminal))
        assert reader.read(3) == b"new"


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_redirected_stdout_keeps_its_order(existing, path):
    source = f"print('a'); Destination({path!r}, None).write(b'b\\n'); print('c')"
    with existing.open("wb") as stdout:
        subprocess.run(command(source), stdout=stdout, check=True)
    assert existing.read_bytes() == b"a\nb\nc\n"


def test_a_non_blocking_stdout_gets_everything():
    source = "os.set_blocking(1, False); Destination('-', None).write(bytes(5_000_000))"
    assert len(subprocess.check_output(command(source))) == 5_000_000


def test_a_reader_that_leaves_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as stdout:
        source = "Destination('-', None).write(b'new')"
        done = subprocess.run(command(source), stdout=stdout, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")
