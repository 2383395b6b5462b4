import pytest

from tidprof.profile.model import CodeKind
from tidprof.runtimes.dotnet import DotNet
from tidprof.runtimes.erlang import Erlang
from tidprof.runtimes.runtime import CodeName
from tidprof.runtimes.spidermonkey.runtime import SpiderMonkey
from tidprof.runtimes.v8.runtime import V8
from tidprof.runtimes.wasmtime import Wasmtime

SPELLINGS = [
    (V8, b"JS:*top /a b/c.js:4:14", CodeName(b"top", b"/a b/c.js", 4, "turbofan")),
    (V8, b"JS:+'get size node:fs:9:1", CodeName(b"get size", b"node:fs", 9, "maglev")),
    (V8, b"JS:o*top c.js:4:14", CodeName(b"top", b"c.js", 4, "turbofan")),
    (
        V8,
        b"Eval:~ c.js:1:1",
        CodeName(b"(anonymous)", b"c.js", 1, "interpreted", CodeKind.INTERPRETED),
    ),
    (V8, b"JS:heavy-12-liftoff", CodeName(b"heavy", tier="liftoff")),
    (V8, b"BytecodeHandler:Ldar.Wide", CodeName(b"Builtins_LdarWideHandler", kind=CodeKind.NATIVE)),
    (V8, b"RegExp:a b", CodeName(b"(regular expression) /a b/")),
    (V8, b"RegExp.> src: 'a'b' flags: 'gi'", CodeName(b"(regular expression) /a'b/gi")),
    (
        DotNet,
        b"instance int32[] [App] A.B::C(class [System]D)[OptimizedTier1]",
        CodeName(b"A.B::C(class [System]D)", b"App", tier="OptimizedTier1"),
    ),
    (V8, b"Stub:js-to-wasm:i:i", CodeName(b"js-to-wasm:i:i", kind=CodeKind.NATIVE)),
    (SpiderMonkey, b"Ion: f/< (a (1).js:3:9)", CodeName(b"f/<", b"a (1).js", 3, "ion")),
    (
        SpiderMonkey,
        b"Baseline: gr\\xF6\\xDFe (a.js:7:1)",
        CodeName("größe".encode(), b"a.js", 7, "baseline"),
    ),
    (
        SpiderMonkey,
        b"Wasm: m.wasm: Function heavy [baseline] (WASM:1)",
        CodeName(b"heavy", b"m.wasm", tier="baseline"),
    ),
    (SpiderMonkey, b"BlinterpOp: Call", CodeName(b"BlinterpOp: Call", kind=CodeKind.NATIVE)),
    (Erlang, b"$lists:map/2-CodeInfoPrologue", CodeName(b"lists:map/2")),
    (Wasmtime, b"wasm[0]::function[3]::run", CodeName(b"run")),
    (Wasmtime, b"wasm[0]::function[3]", CodeName(b"wasm[0]::function[3]")),
]


@pytest.mark.parametrize(("runtime", "raw", "expected"), SPELLINGS)
def test_spelling(runtime, raw, expected):
    assert runtime().split_name(raw) == expected
