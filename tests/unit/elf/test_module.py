import lzma
import re

import pytest

from tests.unit.elf.programs import (
    SOURCE,
    build,
    drop_section_headers,
    load,
    nm,
    parse,
    run,
    system_libc,
)
from tidprof.elf import debug_files, symbol_entries
from tidprof.profile.findings import Findings

ASSEMBLY = """
.macro function name, bytes
    .type \\name, @function
    .size \\name, \\bytes
\\name:
.endm
.text
function outer, 48
    .skip 16
function inner, 8
    .skip 16
label_inside:
    .skip 16
gap:
    .skip 16
routine:
    .skip 8
routine.loop:
    .skip 8
other_routine:
    .skip 8
.again:
    .skip 8
unsized:
    .cfi_startproc
    .skip 16
    .cfi_endproc
    .cfi_startproc
    .skip 16
    .cfi_endproc
first_of_two:
    .cfi_startproc
    .skip 8
second_of_two:
    .skip 8
    .cfi_endproc
    .cfi_startproc
    .cfi_signal_frame
    nop
trampoline:
    .skip 8
    .cfi_endproc
.globl __libc_fetch
.weak fetch, fetch64
function __GI___libc_fetch, 8
function __libc_fetch, 8
function fetch64, 8
function fetch, 8
    .skip 8
function current, 8
function old, 8
    .skip 8
end_marker:
"""


def names(module, addresses):
    return [symbol and symbol.name for symbol in map(module.symbol_at, addresses)]


def split(path):
    """Strip a program, and return the contents of the debug file that it now links to."""
    debug = path.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    return debug.read_bytes()


def build_id_place(path):
    build_id = parse(path).build_id
    return f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def test_symtab_names_exactly_a_functions_bytes(tmp_path):
    path = build(tmp_path, "-falign-functions=128")
    module = load(path)
    for name in ("hidden_work", "exported_work", "work"):
        start, size = nm(path)[name]
        expected = (name.encode(), start, size, "symtab")
        assert module.symbol_at(start) == module.symbol_at(start + size - 1) == expected
        # The start-up code before the first has no size, and so has the padding after it.
        assert names(module, [start - 1, start + size]) in ([None, None], [b"frame_dummy", None])
    assert names(module, [nm(path)["exported_data"][0], -1, 1 << 64]) == [None] * 3


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
@pytest.mark.parametrize("has_sections", [True, False])
def test_stripped_code_has_only_its_exported_names(tmp_path, hash_style, has_sections):
    path = build(tmp_path, "-shared", "-fPIC", f"-Wl,--hash-style={hash_style}")
    symbols = nm(path)
    run("strip", path)
    if not has_sections:
        drop_section_headers(path)
    module = load(path)
    for name in ("exported_work", "work", "main"):
        assert module.symbol_at(symbols[name][0] + 1) == (name.encode(), *symbols[name], "dynsym")
    assert module.address_of(b"exported_data") == symbols["exported_data"][0]
    start, size = symbols["hidden_work"]
    assert set(names(module, range(start, start + size))) == {None}


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    path = build(tmp_path_factory.mktemp("assembly"), "-c", source=ASSEMBLY, language="s")
    linked = path.with_suffix(".linked")
    run("ld", "-e", "0", path, "-o", linked)
    run("objcopy", "--redefine-sym=current=open@@V2", "--redefine-sym=old=op@V1", linked)
    return load(linked), nm(linked)


@pytest.mark.parametrize(
    ("symbol", "offset", "expected"),
    [
        ("outer", 15, b"outer"),
        ("inner", 7, b"inner"),
        ("inner", 8, b"outer"),
        ("label_inside", 0, b"outer"),
        ("gap", 0, b"gap"),
        ("gap", 15, b"gap"),
        ("routine.loop", 3, b"routine"),
        (".again", 3, b"other_routine"),
        ("unsized", 15, b"unsized"),
        ("unsized", 16, None),
        ("first_of_two", 7, b"first_of_two"),
        ("second_of_two", 1, b"first_of_two"),
        ("trampoline", -1, b"trampoline"),
        ("trampoline", 7, b"trampoline"),
        ("fetch", 1, b"fetch"),
        ("op@V1", 1, b"open"),
        ("end_marker", 0, None),
    ],
)
def test_nested_unsized_and_aliased_symbols(assembled, symbol, offset, expected):
    module, symbols = assembled
    assert names(module, [symbols[symbol][0] + offset]) == [expected]


@pytest.mark.parametrize("keeps_local_symbols", [True, False])
def test_labels_name_code_only_if_no_other_label_can_be_missing(tmp_path, keeps_local_symbols):
    binding = "" if keeps_local_symbols else ".globl begin"
    source = f"{binding}\nbegin: .skip 8\nproceed: .skip 200"
    path, linked = build(tmp_path, "-c", source=source, language="s"), tmp_path / "linked"
    run("ld", "-Ttext=0x10000", "-e", "0x10000", path, "-o", linked)
    if not keeps_local_symbols:
        run("strip", "--discard-all", linked)
    module = load(linked)
    found = names(module, [0x10000 + offset for offset in (0, 7, 9, 207, 208)])
    inside = [b"begin", b"proceed", b"proceed"] if keeps_local_symbols else [None] * 3
    assert found == [b"begin", *inside, None]
    assert module.symbol_at(0x10000).size == (8 if keeps_local_symbols else 0)


def test_libc_functions_have_the_names_that_programs_call():
    module = load(system_libc())
    wanted = [b"malloc", b"free", b"calloc", b"read", b"write", b"fopen", b"printf", b"nanosleep"]
    assert names(module, map(module.address_of, wanted)) == wanted


@pytest.mark.parametrize(
    "flags", [(), ("-Wl,-z,now",), ("-Wl,-z,ibtplt",), ("-fuse-ld=gold",), ("-no-pie",)], ids=str
)
def test_plt_stubs_agree_with_objdump(tmp_path, flags):
    path = build(tmp_path, *flags)
    stubs = re.findall(r"(?m)^(\w+) <(\w+@plt)>:", run("objdump", "-d", path))
    assert {"puts@plt", "rand@plt"} <= {name for _, name in stubs}
    run("strip", path)
    module = load(path)
    for address, name in stubs:
        symbol = module.symbol_at(int(address, 16))
        assert (symbol.name, symbol.start, symbol.source) == (
            name.encode(),
            int(address, 16),
            "plt",
        )
        assert module.symbol_at(symbol.start + symbol.size - 1) == symbol
        assert module.symbol_at(symbol.start + symbol.size) != symbol
    resolver = module.elf.section(".plt").address
    assert set(names(module, range(resolver, resolver + 16))) == {None}


def test_plt_stubs_of_ifuncs(tmp_path):
    module = load(build(tmp_path, "-static"))
    plt = module.elf.section(".plt")
    assert b"strlen@plt" in names(module, range(plt.address, plt.address + plt.size, 8))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("place", ["{}", "{}/.debug", "/usr/lib/debug{}"])
def test_debug_link(tmp_path, place, build_id):
    path = build(tmp_path, f"-Wl,--build-id={build_id}")
    start, size = nm(path)["hidden_work"]
    module = load(path, {f"{place.format(tmp_path)}/program.debug": split(path)})
    assert module.symbol_at(start) == (b"hidden_work", start, size, "debug_file")


def test_debug_file_by_build_id(tmp_path):
    path = build(tmp_path, "-Wl,--build-id")
    start, size = nm(path)["hidden_work"]
    debug = split(path)
    run("objcopy", "--remove-section=.gnu_debuglink", path)
    module = load(path, {build_id_place(path): debug})
    assert module.symbol_at(start) == (b"hidden_work", start, size, "debug_file")


@pytest.mark.parametrize(("build_id", "by_link"), [("sha1", False), ("sha1", True), ("none", True)])
def test_another_builds_debug_file_is_refused(tmp_path, build_id, by_link):
    flag = f"-Wl,--build-id={build_id}"
    path = build(tmp_path, flag)
    other = build(tmp_path, flag, source=SOURCE.replace("42", "43"), name="other")
    start, _ = nm(path)["hidden_work"]
    assert nm(other)["hidden_work"][0] == start
    split(path)
    findings = Findings()
    place = tmp_path / "program.debug" if by_link else build_id_place(path)
    assert load(path, {place: split(other)}, findings).symbol_at(start) is None
    assert findings.problems == {"wrong_debug_file": 1}


def test_minidebuginfo(tmp_path, monkeypatch):
    path = build(tmp_path, "-shared", "-fPIC")
    symbols, inner = nm(path), tmp_path / "inner"
    run("objcopy", "--only-keep-debug", path, inner)
    run("objcopy", "--strip-all", "--keep-symbol=hidden_work", inner)
    inner.write_bytes(lzma.compress(inner.read_bytes(), preset=0))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={inner}", path)
    for name, source in ("hidden_work", "minidebuginfo"), ("work", "dynsym"):
        assert load(path).symbol_at(symbols[name][0]) == (name.encode(), *symbols[name], source)

    monkeypatch.setattr(debug_files, "MAX_MINIDEBUGINFO_BYTES", 1000)
    findings = Findings()
    assert load(path, findings=findings).symbol_at(symbols["hidden_work"][0]) is None
    assert findings.problems == {"bad_minidebuginfo": 1}


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 18])
def test_address_of(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(symbol_entries, "CHUNK_BYTES", chunk_bytes)
    path = build(tmp_path)
    module = load(path)
    # The linker stores "work" only as the tail of a longer name.
    assert b"\0work\0" not in module.elf.section_data(module.elf.section(".strtab"))
    for name in ("work", "hidden_work", "exported_work", "local_data", "exported_data"):
        assert module.address_of(name.encode()) == nm(path)[name][0]
    for name in (b"puts", b"_work", b"hidden", b"program.c", b"absent"):
        assert module.address_of(name) is None


def test_a_huge_name_is_cut(tmp_path):
    path = build(tmp_path, source=SOURCE.replace("hidden_work", "x" * 100_000))
    symbol = load(path).symbol_at(nm(path)["x" * 100_000][0])
    assert symbol.name == b"x" * symbol_entries.MAX_NAME_BYTES
