"""The known chains of Ruby, PHP, SpiderMonkey and WebAssembly, in Debian's own builds."""

import pytest

from tests.guests.inside.layout import TREES
from tests.live import javascript, scripts, test_php, test_ruby, test_spidermonkey, test_v8_shapes
from tests.live.javascript import DIRECTORY, main_thread, of_shape
from tests.live.releases import in_tree


def record(*command):
    return scripts.record_until_done(command, rate=299)


def inside(package):
    return in_tree(TREES / package)


@pytest.mark.parametrize("package", ["ruby", "ruby3.3"])
def test_rubys_chains(package):
    command = ["ruby"] if package == "ruby" else [*inside(package), package]
    stacks = scripts.stacks_of(record(*command, test_ruby.SHAPES, 2, "callback", "fibre"))

    for shape in ("callback", "fibre"):
        test_ruby.assert_known_chain(stacks, shape)


@pytest.mark.parametrize("which", ["8.2", "8.2 tracing", "8.2 function", "8.4", "8.4 tracing"])
def test_phps_chains(which):
    command = test_php.php(which, enter_trixie=inside("php8.4-cli"))
    shapes = "callback", "generator"
    stacks = test_php.stacks_of(record(*command, test_php.DIRECTORY / "command.php", 2, *shapes))

    test_php.assert_known_chains(stacks, shapes)


@pytest.mark.parametrize("engine", ["js128", "node"])
def test_javascript_and_webassembly(engine):
    if engine == "node":
        command = *inside("nodejs"), "node", DIRECTORY / "node.mjs"
    else:
        shell = *inside("libmozjs-128-dev"), test_spidermonkey.JS128.replace("x86_64", "aarch64")
        command = *shell, "-f", javascript.SHAPES, DIRECTORY / "shell.js"
    shapes = "callback", "inlined", "wasm", "asm", "pattern"
    stacks = main_thread(record(*command, 6, *shapes))

    javascript.assert_known_chains(stacks, shapes)
    for shape in ("wasm", "asm"):
        javascript.assert_three_to_one(of_shape(stacks, shape))
    if engine == "node":
        test_v8_shapes.assert_patterns_are_marked(stacks)
