import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.naming import demangle
from tidprof.naming.demangle import MAX_SHOWN_BYTES, Demangler
from tidprof.profile.findings import Findings

HASH = "17h0123456789abcdefE"


class Fixture:
    def __init__(self):
        self.now = 0.0
        self.findings = Findings()
        self.demangler = Demangler(self.findings, lambda: self.now)
        self.demangle = self.demangler.demangle


@pytest.fixture
def it():
    fixture = Fixture()
    yield fixture
    fixture.demangler.close()


def children(pid=None):
    pid = pid or os.getpid()
    listed = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(n) for n in listed if b"demangle_child" in Path(f"/proc/{n}/cmdline").read_bytes()]


def exponential(levels):
    """A function whose every parameter is a template of two of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return ("_Z1f1AIiiE" + "".join(f"S_IS{n}_S{n}_E" for n in digits[:levels])).encode()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("_ZN5shape4areaEi", "shape::area(int)"),
        ("_ZNK5shape4areaEd", "shape::area(double) const"),
        ("_Z4workv.cold", "work() [clone .cold]"),
        ("_Z4workPKcz.isra.0.cold", "work(char const*, ...) [clone .isra.0.cold]"),
        ("_ZL4workv.llvm.1234", "work()"),
        ("_Znwm@plt", "operator new(unsigned long)@plt"),
        ("_Z3a\nbv", "a\\x0ab()"),
        (f"_ZN3app4work{HASH}", "app::work"),
        (f"_ZN3app4work{HASH}.llvm.987", "app::work"),
        (f"_ZN3app4work{HASH}.cold", "app::work [clone .cold]"),
        (f"_ZN3app28_$u7b$$u7b$closure$u7d$$u7d${HASH}", "app::{{closure}}"),
        (f"_ZN35_$LT$$RF$T$u20$as$u20$app..Show$GT$4show{HASH}", "<&T as app::Show>::show"),
        ("_RINvCs1234_3app4workmE", "app::work::<u32>"),
        ("_Z1fIiEN1BIXsr1AIT_E1vEE1tEv", "B<A<int>::v>::t f<int>()"),
        ("_Znot_mangled", "_Znot_mangled"),
    ],
)
def test_names(it, name, expected):
    assert it.demangle(name.encode()) == expected
    assert not it.findings.problems


def test_plain_names_start_no_child(it):
    names = [b"main", b"i", b"_RAND_bytes", b"work.cold", b"bad\xff"]
    assert list(map(it.demangle, names)) == ["main", "i", "_RAND_bytes", "work.cold", "bad\\xff"]
    assert children() == []


def test_huge_names_are_shortened_and_stay_apart(it):
    first, second = (it.demangle(b"_Z1f" + b"P" * 100_000 + end) for end in (b"i", b"d"))
    assert first.startswith("_Z1fPPP")
    assert len(first) == MAX_SHOWN_BYTES
    assert first != second
    assert it.findings.problems == {"demangle_failed": 2}


@pytest.mark.parametrize("levels", [15, 36])
def test_an_exponential_name_stays_mangled(it, levels):
    assert it.demangle(exponential(1)) == "f(A<int, int>, A<A<int, int>, A<int, int>>)"
    assert it.demangle(exponential(levels)) == exponential(levels).decode()
    assert it.findings.problems == {"demangle_failed": 1}
    assert it.demangle(b"_Z1fv") == "f()"


def test_many_bad_names_pause_demangling(monkeypatch):
    monkeypatch.setattr(demangle, "MAX_LOST_CHILDREN", 2)
    it = Fixture()
    for _ in range(2):
        it.demangle(exponential(36))
    assert it.demangle(b"_Z1fv") == "_Z1fv"
    it.now += demangle.LOSS_WINDOW_SECONDS
    assert it.demangle(b"_Z1fv") == "f()"
    it.demangler.close()


def test_a_stuck_child_is_replaced(it, monkeypatch):
    monkeypatch.setattr(demangle, "REPLY_TIMEOUT_SECONDS", 2.0)
    it.demangle(b"_Z1fv")
    (child,) = children()
    os.kill(child, signal.SIGSTOP)
    assert [it.demangle(b"_Z1gv"), it.demangle(b"_Z1hv")] == ["_Z1gv", "h()"]
    assert child not in children()


def test_the_child_has_its_own_session_and_ends_when_idle(it):
    it.demangle(b"_Z1fv")
    it.demangler.close_if_idle()
    (child,) = children()
    assert os.getsid(child) == child
    it.now += demangle.IDLE_SECONDS
    it.demangler.close_if_idle()
    assert children() == []
    assert it.demangle(b"_Z1gv") == "g()"


def test_the_child_imports_nothing_from_the_current_directory(it, tmp_path, monkeypatch):
    for module in ("pycxxfilt", "signal"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert it.demangle(b"_Z1fv") == "f()"


def test_the_child_ends_with_its_parent():
    script = (
        "from tidprof.naming.demangle import *; demangler = Demangler(Findings());"
        "print(demangler.demangle(b'_Z1fv'), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.stdout.readline() == b"f()\n"
        (child,) = map(os.pidfd_open, children(parent.pid))
        parent.kill()
    assert select.select([child], [], [], 60)[0] == [child]
    os.close(child)


def test_any_name_gives_printable_text(it):
    @given(st.sampled_from([b"", b"_Z", b"_ZN", b"_RN"]), st.binary(min_size=1), st.booleans())
    def check(prefix, rest, is_rust):
        text = it.demangle(prefix + rest + HASH.encode() * is_rust)
        assert text.encode()
        assert min(text) >= " "

    check()
