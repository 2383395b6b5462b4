import os

import pytest

from tidprof.process.files import RefusedFileError, Root


@pytest.fixture
def root(tmp_path):
    (tmp_path / "outside").write_text("host")
    inside = tmp_path / "root"
    inside.mkdir()
    (inside / "outside").write_text("container")
    (inside / "relative").symlink_to("../outside")
    (inside / "absolute").symlink_to(tmp_path / "outside")
    (inside / "sub").mkdir()
    (inside / "sub/top").symlink_to("/")
    (inside / "loop").symlink_to("loop")
    os.mkfifo(inside / "fifo")
    return Root(str(inside))


@pytest.mark.parametrize("path", [b"/relative", b"/../outside", b"/sub/top/sub/../relative"])
def test_paths_stay_inside_the_root(root, path):
    assert root.open(path).read(0, 100) == b"container"


@pytest.mark.parametrize("path", [b"/absolute", b"/outside\0x"])
def test_the_hosts_file_is_out_of_reach(root, path):
    with pytest.raises(FileNotFoundError):
        root.open(path)


def test_a_loop_of_links_ends_and_leaks_nothing(root):
    before = len(os.listdir("/proc/self/fd"))
    with pytest.raises(OSError, match="Too many levels"):
        root.open(b"/sub/top/loop")

    assert len(os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize(("path", "reason"), [(b"/fifo", "FIFO"), (b"/relative", "symbolic link")])
def test_a_map_must_be_a_regular_file(root, path, reason):
    with pytest.raises(RefusedFileError, match=reason):
        root.open_owned(path, frozenset({os.getuid()}))
