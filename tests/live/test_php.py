"""PHP's frames, on the command line and in php-fpm, with and without opcache's JIT."""

import functools
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live import scripts
from tests.live.recording import assert_share, count, recording
from tests.live.releases import in_release
from tests.live.running import Running, run_tidprof
from tests.live.test_dump import dump
from tests.live.tools import in_the_full_tier, needing, tool
from tests.live.workloads import WORKLOADS
from tidprof.profile.model import REGULAR_EXPRESSION, CodeKind

pytestmark = pytest.mark.xdist_group("php")

DIRECTORY = WORKLOADS / "php"
SHAPES = DIRECTORY / "shapes.php"
# conda-forge's is 8.5. Debian's are stripped.
PHPS = (
    "8.2 tracing",
    *map(in_the_full_tier, ("8.2", "8.2 function", "8.4", "8.4 tracing", "8.4 function")),
    *(needing("php-8.5", which) for which in ("8.5", "8.5 tracing", "8.5 function")),
)
RUN, SPIN = "{main} run", "spin stir"
CHAINS = {
    "callback": f"{RUN} callback Parcel::größe usort Parcel::{{closure}} Parcel::weigh {SPIN}",
    "generator": f"{RUN} generator produce {SPIN}",
    "fibre": f"in_fibre {SPIN}",
    "deep": f"{RUN} deep {'descend ' * 151}{SPIN}",
    "pattern": f"{RUN} pattern preg_replace_callback {{closure}} {SPIN}",
    "churn": f"{RUN} churn class@anonymous::outer array_map class@anonymous::inner {SPIN}",
}
ALL_CHAINS = [chain.split() for chain in (*CHAINS.values(), f"{RUN} fibre", "{main} array_map")]
line_of = functools.partial(scripts.line_of, SHAPES)


def php(which, program="php", enter_trixie=None):
    version, *mode = which.split()
    settings = ["opcache.enable_cli=1", "opcache.jit_buffer_size=32M"] if mode else []
    settings += [f"opcache.jit={each}" for each in mode]
    if version == "8.5":
        start = [tool("php-8.5", program)]
    else:
        start = [program + version]
        if version == "8.4":
            start[:0] = enter_trixie or in_release("trixie", "php8.4-fpm")
        settings += ["zend_extension=opcache"] if mode else []
    # opcache leaves alone a file that has just changed, as those of a fresh checkout have.
    settings += ["opcache.file_update_protection=0"]
    return [*start, "-n", *(f"-d{setting}" for setting in settings)]


def stacks_of(recorded):
    return [
        stack._replace(names=tuple(name.removeprefix("Shop\\") for name in stack.names))
        for stack in scripts.stacks_of(recorded)
    ]


@functools.cache
def record_shapes(which):
    command = *php(which), DIRECTORY / "command.php", 0.35, *CHAINS
    return stacks_of(scripts.record_until_done(command, rate=1999))


def of_shape(stacks, shape):
    return [stack for stack in stacks if shape in stack.names or f"in_{shape}" in stack.names]


def assert_known_chains(stacks, shapes):
    # The code that eval compiles is the top of a file of its own.
    scripts.assert_possible([x for x in stacks if x.names.count("{main}") < 2], ALL_CHAINS)
    assert_share(stacks, lambda stack: len(stack.names) > 1, 0.99)
    for shape in shapes:
        scripts.assert_mostly(
            of_shape(stacks, shape), CHAINS[shape].split(), 0.85 if shape == "fibre" else 0.97
        )


@pytest.mark.parametrize("which", PHPS)
def test_known_chains(which):
    assert_known_chains(record_shapes(which), ["callback", "generator", "fibre", "deep"])


@pytest.mark.parametrize("which", PHPS)
def test_code_that_is_freed_at_once_keeps_its_names(which):
    stacks = of_shape(record_shapes(which), "churn")

    assert_share(
        stacks,
        lambda stack: not stack.cut and all(f.named or not f.is_of_language for f in stack.frames),
        0.99,
    )
    assert len({frame.function for stack in stacks for frame in stack.frames}) > 50


@pytest.mark.parametrize("which", PHPS)
def test_files_lines_tiers_and_native_frames(which):
    stacks = [x for x in of_shape(record_shapes(which), "callback") if x.names[-1] == "spin"]
    frames = max(stacks, key=lambda stack: stack.samples).frames
    by_name = {frame.function.removeprefix("Shop\\"): frame for frame in frames}
    names, weigh = list(by_name), by_name["Parcel::weigh"]
    between = list(by_name.values())[names.index("usort") + 1 : names.index("Parcel::{closure}")]
    start = line_of("public static function weigh(int $item): int")

    assert (weigh.file, weigh.start_line, weigh.line) == (str(SHAPES), start, start + 2)
    assert by_name["spin"].tier == ("jit" if " " in which else "")
    assert by_name["spin"].line == (
        0 if " " in which else line_of("function spin(int $laps): int") + 3
    )
    assert sum(frame.kind is CodeKind.NATIVE for frame in between) > 1


@pytest.mark.parametrize("which", PHPS[:1])
def test_a_regular_expression_is_called_that(which):
    stacks = of_shape(record_shapes(which), "pattern")

    assert count(stacks, lambda stack: stack.names[-1] == REGULAR_EXPRESSION) > 0.5 * count(stacks)
    assert_share(stacks, lambda stack: "[unknown jit]" not in stack.names, 0.99)


@pytest.mark.parametrize("which", [PHPS[0], PHPS[4], PHPS[7]])
def test_a_blocked_script_in_a_dump_and_in_wall_mode(which):
    with Running(*php(which), DIRECTORY / "command.php", 0.1, "callback") as workload:
        workload.send()
        workload.await_json()
        (dumped,) = dump("-p", workload.pid, "--hide-native").values()
        with recording("-p", workload.pid, "--mode", "wall", "-d", 0.3) as recorded:
            pass
        doctor = run_tidprof("doctor", "-p", workload.pid).stdout
    chain = ("{main}", "array_map", "rest", "fgets")

    assert tuple(frame["function"] for frame in reversed(dumped["frames"])) == chain
    assert dumped["frames"][-1]["line"] == scripts.line_of(
        DIRECTORY / "command.php", "array_map('rest', [1]);"
    )
    assert {stack.names for stack in stacks_of(recorded)} == {chain}
    assert f"the structures of PHP {which[:3]}." in doctor


def ask(path, shape):
    """One FastCGI request."""

    def record(kind, content=b""):
        return struct.pack(">BBHHH", 1, kind, 1, len(content), 0) + content

    variables = {"REQUEST_METHOD": "GET", "QUERY_STRING": f"shape={shape}"}
    variables["SCRIPT_FILENAME"] = str(DIRECTORY / "page.php")
    pairs = b"".join(
        struct.pack(">BI", len(name), len(value.encode()) | 1 << 31) + (name + value).encode()
        for name, value in variables.items()
    )
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(record(1, b"\0\1" + bytes(6)) + record(4, pairs) + record(4) + record(5))
        assert b"done" in connection.makefile("rb").read()


@pytest.mark.tier("rest")
@pytest.mark.parametrize("which", ["8.2", "8.2 tracing", "8.4", "8.4 tracing"])
def test_the_workers_of_php_fpm(which, tmp_path):
    """Each worker ends after a few requests, and without opcache each request frees its code."""
    address, shapes = tmp_path / "socket", ["callback", "generator"]
    (tmp_path / "fpm.conf").write_text(
        f"[global]\nerror_log = {tmp_path}/log\n[pool]\nlisten = {address}\n"
        "pm = static\npm.max_children = 2\npm.max_requests = 30\n"
    )
    # The workers end with the first process of their namespace.
    apart = "unshare", "--pid", "--fork", "--kill-child"
    options = "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", tmp_path / "fpm.conf"
    with Running(*apart, *php(which, "php-fpm"), *options) as server:
        while not address.exists():
            assert server.process.poll() is None, server.finish() and server.stderr
            time.sleep(0.05)
        ask(address, "callback")
        with (
            recording(
                "-p", server.pid, "--children", "--no-source", "-d", 2.5, rate=999
            ) as recorded,
            ThreadPoolExecutor(2) as pool,
        ):
            list(pool.map(functools.partial(ask, address), shapes * 100))
    stacks = stacks_of(recorded)
    in_requests = [stack for stack in stacks if len(stack.names) > 1]

    assert_known_chains(in_requests, shapes)
    assert count(in_requests) > 0.9 * count(stacks)
    assert len({thread.pid for thread, _ in recorded.profile.stacks}) > 4
    assert (" " in which) == any(frame.tier == "jit" for x in stacks for frame in x.frames)
