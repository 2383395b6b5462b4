import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.naming.kallsyms import FIRST_RELOAD_SECONDS, KernelSymbols
from tidprof.profile.findings import Findings

TEXT = 0xFFFFFFFF81000000
MODULES = 0xFFFFFFFFC0000000
DISK = "disk 4096 0 - Live 0xffffffffc0000000"
LISTING = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T startup
ffffffff81000000 T _stext
ffffffff81000100 T __pfx_schedule
ffffffff81000110 T schedule
ffffffff81000110 T __sched_text_start
ffffffff81000200 W weak_hook
ffffffff81000300 T _etext
ffffffff82000000 D some_data
ffffffff83000000 t freed_init_code
ffffffffc0020000 t disk_write\t[disk]
ffffffffc0000000 t disk_read\t[disk]
ffffffffc0000010 t $x\t[disk]
ffffffffc0040000 d disk_table\t[disk]
ffffffffc0100000 t net_send\t[net]
ffffffffc0200040 t bpf_prog_1_first\t[bpf]
ffffffffc0300040 t bpf_prog_2_second\t[bpf]
"""


class Kernel:
    def __init__(self, proc, listing=LISTING):
        self.proc, self.now, self.findings = proc, 0.0, Findings()
        self.publish(listing)
        self.symbols = KernelSymbols(self.findings, proc, lambda: self.now)

    def publish(self, listing, modules=DISK):
        (self.proc / "kallsyms").write_text(listing)
        (self.proc / "modules").write_text(f"{modules}\nnet 4096 0 - Live 0xffffffffc0100000")

    def name(self, address, *moment):
        symbol = self.symbols.lookup(address, *moment)
        return symbol and symbol.name


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (5, None),
        (TEXT - 1, None),
        (TEXT + 0xFF, ("startup", "", TEXT)),
        (TEXT + 0x100, ("schedule", "", TEXT + 0x110)),
        (TEXT + 0x1FF, ("schedule", "", TEXT + 0x110)),
        (TEXT + 0x2FF, ("weak_hook", "", TEXT + 0x200)),
        (TEXT + 0x300, None),
        (TEXT + 0x1000000, None),
        (TEXT + 0x2000000, None),
        (MODULES + 0x1FFFF, ("disk_read", "disk", MODULES)),
        (MODULES + 0x20010, ("disk_write", "disk", MODULES + 0x20000)),
        (MODULES + 0x30000, None),
        (MODULES + 0x40000, None),
        (MODULES + 0x110000, None),
        (MODULES + 0x200080, ("bpf_prog_1_first", "bpf", MODULES + 0x200040)),
        (MODULES + 0x210000, None),
        (MODULES + 0x310000, None),
    ],
)
def test_lookup(tmp_path, address, expected):
    symbols = Kernel(tmp_path).symbols
    assert symbols.lookup(address) == expected
    assert symbols.text_start == TEXT


def test_new_code_is_found_after_a_wait(tmp_path):
    kernel, address = Kernel(tmp_path), MODULES + 0x400000
    assert kernel.name(address) is None
    kernel.publish(f"{LISTING}{address:x} t bpf_prog_3_new\t[bpf]\n")
    assert not kernel.symbols.refresh()
    kernel.now += FIRST_RELOAD_SECONDS
    assert kernel.symbols.refresh()
    assert kernel.name(address) == "bpf_prog_3_new"


def test_a_module_loses_its_names_at_once_and_lends_no_sample_to_its_successor(tmp_path):
    kernel = Kernel(tmp_path)
    assert kernel.name(MODULES) == "disk_read"
    replaced = LISTING.replace("disk", "tape").replace("startup", "other")
    kernel.publish(replaced, DISK.replace(" 0 ", " 5 "))
    assert not kernel.symbols.refresh()
    assert [kernel.name(TEXT), kernel.name(MODULES)] == ["startup", "disk_read"]

    sampled_at = time.monotonic_ns()
    kernel.publish(replaced, DISK.replace("disk", "tape"))
    assert kernel.symbols.refresh()
    assert [kernel.name(MODULES), kernel.name(MODULES + 0x100000)] == [None, "net_send"]
    kernel.now += FIRST_RELOAD_SECONDS
    assert kernel.symbols.refresh()
    assert [kernel.name(MODULES, sampled_at), kernel.name(MODULES)] == [None, "tape_read"]


def test_hidden_addresses_give_advice(tmp_path):
    kernel = Kernel(tmp_path, "".join(f"{0:016}{line[16:]}\n" for line in LISTING.splitlines()))
    assert (kernel.name(TEXT), kernel.name(0), kernel.symbols.text_start) == (None, None, 0)
    (note,) = kernel.findings.notes
    assert "CAP_SYSLOG" in note
    assert "kptr_restrict" in note


def test_a_missing_file_gives_a_note(tmp_path):
    findings = Findings()
    assert KernelSymbols(findings, tmp_path).lookup(TEXT) is None
    assert "No such file" in findings.notes[0]


def test_bad_lines_cost_only_themselves(tmp_path):
    @given(st.text("01f-x tT[]\t\n", max_size=60))
    def check(junk):
        assert Kernel(tmp_path, f"{junk}\n{LISTING}").name(TEXT + 0x120) == "schedule"

    check()


def test_vmlinux_is_kept_for_one_boot_and_only_for_who_may_see_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "cache"))
    boot = tmp_path / "sys/kernel/random/boot_id"
    boot.parent.mkdir(parents=True)
    boot.write_text("first")
    padding = "".join(f"{TEXT - 0x10000 + n:x} d filler_{n}\n" for n in range(5000))
    listing = padding + LISTING
    assert Kernel(tmp_path, listing).name(TEXT + 0x200) == "weak_hook"
    (kept,) = (tmp_path / "cache").glob("*/*")
    assert kept.stat().st_mode & 0o077 == 0

    changed = listing.replace("weak_hook", "other_hook").replace("net_send", "net_receive")
    again = Kernel(tmp_path, changed)
    assert [again.name(TEXT + 0x200), again.name(MODULES + 0x100000)] == [
        "weak_hook",
        "net_receive",
    ]
    hidden = "".join(f"{0:016}{line[16:]}\n" for line in listing.splitlines())
    assert Kernel(tmp_path, hidden).name(TEXT + 0x200) is None
    boot.write_text("second")
    assert Kernel(tmp_path, changed).name(TEXT + 0x200) == "other_hook"
