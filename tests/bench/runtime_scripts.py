"""RuboCop, Composer and a page in Firefox: the top ten beside that of the runtime's own profiler,
and what `serve` costs on each in its second minute.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.bench import harness, runtime_v8, serve_cost
from tests.bench.harness import at_least, at_most
from tests.bench.usage import family
from tests.live.browsers import firefox
from tests.live.recording import recording
from tests.live.running import Running
from tests.live.scripts import record_until_done
from tests.live.workloads import WORKLOADS

BENCH = WORKLOADS / "bench"
RATE = 199
FOR_EVER = 1e6
COMMANDS = {
    "rubocop": ["ruby", BENCH / "rubocop.rb"],
    "rubocop with YJIT": ["ruby", "--yjit", BENCH / "rubocop.rb"],
    "composer": ["php8.2", BENCH / "composer.php"],
    "composer with the JIT": [
        *("php8.2", "-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=64M"),
        BENCH / "composer.php",
    ],
}
DECLARATIONS = ("lib.es5.d.ts", "lib.dom.d.ts", "typescript.d.ts")


def innermost(recorded, name_of):
    """Samples of the main thread, by the innermost frame that `name_of` has a name for."""
    counts, whole, named = Counter(), 0, 0
    for (thread, stack), weight in recorded.profile.stacks.items():
        own = [frame for frame in stack.frames if frame.is_of_language]
        if thread.tid == thread.pid and own:
            counts[next(filter(None, map(name_of, reversed(own))), "")] += weight.samples
            whole += weight.samples * (not stack.cut)
            named += weight.samples * all(frame.named for frame in own)
    total = counts.total()
    print(f"of {total} stacks, {whole / total:.1%} whole and {named / total:.1%} named throughout")
    return counts


def beside_stackprof(command, directory, seconds):
    """stackprof has frames of its own for the collector, and names a block as its method."""
    path = Path(directory, "own.json")
    recorded = record_until_done([*command, seconds, path], rate=RATE, cwd=directory)
    theirs = Counter()
    for frame in json.loads(path.read_text()):
        theirs[without_block(frame["name"])] += frame["samples"]
    del theirs["(marking)"], theirs["(sweeping)"], theirs["(garbage collection)"]
    return innermost(recorded, lambda frame: without_block(frame.function)), theirs


def without_block(name):
    return re.sub(r"^(block( \(\d+ levels\))?|rescue|ensure) in ", "", name)


def beside_excimer(command, directory, seconds):
    """Excimer sees only functions that are written in PHP, and tells closures by their lines."""
    path = Path(directory, "own.folded")
    recorded = record_until_done([*command, seconds, path], rate=RATE, cwd=directory)
    theirs = Counter()
    for line in path.read_text().splitlines():
        frames, _, samples = line.rpartition(" ")
        theirs[without_closure(frames.rpartition(";")[2])] += int(samples)
    return innermost(recorded, lambda f: f.start_line and without_closure(f.function)), theirs


def without_closure(name):
    return "{closure}" if "{closure" in name else name


@contextlib.contextmanager
def typescript_page(directory, **variables):
    runtime_v8.install(directory)
    library = Path(directory, "node_modules/typescript/lib")
    files = {name: (library / name).read_text() for name in DECLARATIONS}
    Path(directory, "files.js").write_text(f"var FILES = {json.dumps(files)};")
    page = Path(shutil.copy(BENCH / "typescript.html", directory))
    with firefox(page.as_uri(), variables=variables) as browser:
        yield browser


def beside_gecko(directory, seconds):
    """Its profiler slows the page and keeps Ion from some things, so both watch the same run."""
    variables = {
        "MOZ_PROFILER_STARTUP": "1",
        "MOZ_PROFILER_STARTUP_INTERVAL": "5",
        "MOZ_PROFILER_STARTUP_FEATURES": "js",
        "MOZ_PROFILER_STARTUP_FILTERS": "GeckoMain",
        "MOZ_UPLOAD_DIR": directory,
    }
    with typescript_page(directory, **variables) as browser:
        with recording("-t", browser.page_pid, "-d", seconds, rate=RATE) as recorded:
            pass
        # This signal has Firefox stop its profiler and save what that has.
        os.kill(family(browser.pid)[1], signal.SIGUSR2)
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            time.sleep(1)
            with contextlib.suppress(StopIteration, ValueError):
                profile = json.loads(next(Path(directory).glob("profile_*.json")).read_text())
                break
    threads = (thread for process in profile["processes"] for thread in process["threads"])
    theirs = max(map(innermost_in_gecko, threads), key=Counter.total)
    return innermost(recorded, lambda f: f.start_line and f"{f.function}:{f.start_line}"), theirs


def innermost_in_gecko(thread):
    """Each table is a list of rows, whose first column leads to the next table."""
    counts, stacks, frames = Counter(), thread["stackTable"]["data"], thread["frameTable"]["data"]
    for stack, *_ in thread["samples"]["data"]:
        while stack is not None:
            stack, frame = stacks[stack]
            location = thread["stringTable"][frames[frame][0]]
            if found := re.fullmatch(r"(.*) \(.*:(\d+):\d+\)(\[\d+\])?", location):
                counts[f"{found[1]}:{found[2]}"] += 1
                break
    return counts


def compare(name, directory, seconds):
    if name == "firefox":
        ours, theirs = beside_gecko(directory, seconds)
    else:
        beside = beside_stackprof if name.startswith("rubocop") else beside_excimer
        ours, theirs = beside(COMMANDS[name], directory, seconds)
    our_top, their_top = ({key for key, _ in counts.most_common(10)} for counts in (ours, theirs))
    print("tidprof its own")
    for key in sorted(our_top | their_top, key=lambda key: -ours[key]):
        print(f"{ours[key] / ours.total():7.1%} {theirs[key] / theirs.total():7.1%}  {key}")
    # stackprof samples where Ruby checks for interrupts, and in YJIT's code that is after a call.
    if "YJIT" in name:
        return []
    return [at_least(f"{name}: functions in both top tens", len(our_top & their_top), 6, "d")]


def cost(name, directory, warm_up, seconds):
    with contextlib.ExitStack() as stack:
        if name == "firefox":
            pid = stack.enter_context(typescript_page(directory)).page_pid
        else:
            program = stack.enter_context(Running(*COMMANDS[name], FOR_EVER, cwd=directory))
            program.await_line("ready")
            pid = program.pid
        return serve_cost.measure_alone(pid, "-F", 99, warm_up=warm_up, seconds=seconds)


def benchmark(*, programs=(*COMMANDS, "firefox"), compared=20.0, warm_up=60.0, seconds=60.0):
    rows, verdicts = {}, []
    for name in programs:
        harness.progress(name)
        with tempfile.TemporaryDirectory() as directory:
            verdicts += compare(name, directory, compared)
            rows[name] = [measured := cost(name, directory, warm_up, seconds)]
        share = measured.share_of_a_core
        verdicts.append(at_most(f"{name} at 99 Hz", share, 0.025, ".2%", " of a core"))
    harness.print_spreads("program", rows, serve_cost.COLUMNS)
    return verdicts


if __name__ == "__main__":
    harness.main(benchmark)
