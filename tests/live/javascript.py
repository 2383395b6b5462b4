"""What is true of tests/workloads/javascript/shapes.js, whichever engine runs it."""

import functools
from collections import Counter

from tests.live import chance, scripts
from tests.live.chains import UNNAMED
from tests.live.recording import assert_share, count
from tests.live.workloads import WORKLOADS

DIRECTORY = WORKLOADS / "javascript"
SHAPES = DIRECTORY / "shapes.js"
_MODULE = ("split heavy", "split light", "call_out back spin")
# Every way down from each shape's function.
CHAINS = {
    "callback": ("middle weigh tiny",),
    "inlined": ("relay pass closure spin", "Scale spin", "größe spin"),
    "wasm": (*_MODULE, "assemble"),
    "relayed": ("pass_on split heavy", "pass_on split light", "assemble"),
    "asm": (*_MODULE, "compileAsm asmSource"),
    "churn": (
        *(f"outer reply inner {leaf}" for leaf in ("spin", "split heavy", "split light")),
        *("assemble", "compileAsm asmSource"),
    ),
    "pattern": ("",),
    "python": ("in_python spin",),
}
_OWN = {"run", *CHAINS, *" ".join(way for ways in CHAINS.values() for way in ways).split()}
line_of = functools.partial(scripts.line_of, SHAPES)


def main_thread(recorded):
    """Only the workload's own functions are among the names, and those that have none."""
    stacks = []
    for stack in scripts.stacks_of(recorded):
        names = (name.removeprefix("get ") for name in stack.names)
        own = tuple(name for name in names if name in _OWN or name == UNNAMED)
        stacks += [stack._replace(names=own)] if stack.is_main else []
    return stacks


def of_shape(stacks, shape):
    return [stack for stack in stacks if shape in stack.names]


def assert_possible(stacks, shapes):
    chains = [f"run {shape} {way}".split() for shape in shapes for way in CHAINS[shape]]
    scripts.assert_possible(stacks, chains)


def assert_known_chains(stacks, shapes):
    """Nearly every sample is whole, and has every function from the top down to the leaf."""
    assert_possible(stacks, shapes)
    assert_share(stacks, lambda x: not x.cut and len(x.names) > 1 and UNNAMED not in x.names, 0.97)
    assert_share(stacks, lambda x: not x.cut, 0.995)


def assert_three_to_one(stacks):
    heavy, light = (count(stacks, lambda x, n=name: n in x.names) for name in ("heavy", "light"))
    commonest = sorted(stacks, key=lambda stack: -stack.samples)[:8]

    assert heavy + light > 0.7 * count(stacks) > 200, "\n".join(map(str, commonest))
    assert chance.fewest_hits(heavy + light, 0.24) <= light <= chance.most_hits(heavy + light, 0.26)
    assert count(stacks, lambda x: x.names[-3:] == ("call_out", "back", "spin")) > 10


def assert_modules_keep_their_names(stacks):
    """Each is discarded within milliseconds."""
    in_modules = [stack for stack in stacks if "split" in stack.names]
    generations = Counter(frame.function for stack in in_modules for frame in stack.frames)

    assert sum(name.startswith("heavy_") for name in generations) >= 5
    assert_share(in_modules, lambda x: x.names[-1] in ("split", "heavy", "light"), 0.97, 50)
