"""The tables of stacks, frames and functions that a Firefox profile's threads share."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import cycle

from tidprof.formats.labels import cut_label, visible
from tidprof.formats.numbering import Numbering
from tidprof.profile.model import CodeKind, Frame, Module, Stack

NOT_SAMPLED = "[not sampled]"

# The profiler knows only a dozen colours. It needs a grey category, and draws no "Idle".
_OTHER, _IDLE, _CUT = "Other", "Idle", "Cut stack"
_KINDS = {
    CodeKind.KERNEL: "Kernel",
    CodeKind.NATIVE: "Native",
    CodeKind.INTERPRETED: "Interpreted",
    CodeKind.JIT: "JIT",
}
_COLOURS = {
    _OTHER: "grey",
    _IDLE: "transparent",
    _CUT: "lightred",
    "Kernel": "orange",
    "Native": "yellow",
    "Interpreted": "lightblue",
    "Wait: sleeping": "darkgrey",
    "Wait: uninterruptible": "red",
    "Wait: waiting for CPU": "magenta",
    "Wait: waiting for GIL": "purple",
    "Wait: waiting for monitor": "purple",
}
_TIER_COLOURS = ("green", "blue", "purple", "brown")
_LIBRARY_RESOURCE = 1
_NONE = -1


class SharedTables:
    """Numbers the stacks, frames and functions of all threads."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        # A function has one module, so it is shown as interpreted only if it never ran compiled.
        self._compiled = {frame.identity for frame in frames if frame.kind is CodeKind.JIT}
        self._strings = Numbering[str]()
        self._categories = Numbering[str]()
        self._modules = Numbering[Module]()
        self._files = Numbering[str]()
        # Name, module, file, first line.
        self._functions = Numbering[tuple[int, int, int | None, int | None]]()
        self._scripted: set[int] = set()
        # Function, category, address, line, inline depth.
        self._frames = Numbering[tuple[int, int, int, int | None, int]]()
        # Caller's stack, frame.
        self._stacks = Numbering[tuple[int | None, int]]()
        self._frame = cache(self._number_frame)
        self.stack = cache(self._number_stack)
        self._categories[_OTHER]
        self.not_sampled = self._stacks[None, self._label(NOT_SAMPLED, _IDLE)]

    def categories(self) -> list[dict[str, object]]:
        spare = cycle(_TIER_COLOURS)
        return [
            {"name": name, "color": _COLOURS.get(name) or next(spare), "subcategories": [_OTHER]}
            for name in self._categories
        ]

    def libraries(self) -> list[dict[str, object]]:
        return [
            {
                "arch": "",
                "name": module.name,
                "path": module.path,
                "debugName": module.name,
                "debugPath": module.path,
                "breakpadId": "",
                "codeId": module.build_id or None,
            }
            for module in self._modules
        ]

    def tables(self) -> dict[str, object]:
        strings = self._strings
        resources = [(lib, strings[module.name]) for module, lib in self._modules.items()]
        sources = [(strings[file],) for file in self._files]
        functions = [(*row, index in self._scripted) for row, index in self._functions.items()]
        return {
            "stackTable": table(self._stacks, ("prefix", "frame")),
            "frameTable": table(
                self._frames,
                ("func", "category", "address", "line", "inlineDepth"),
                subcategory=0,
                nativeSymbol=None,
                innerWindowID=0,
                column=None,
            ),
            "funcTable": table(
                functions,
                ("name", "resource", "source", "lineNumber", "isJS"),
                relevantForJS=False,
                columnNumber=None,
            ),
            "resourceTable": table(resources, ("lib", "name"), host=None, type=_LIBRARY_RESOURCE),
            "nativeSymbols": table([], ("libIndex", "address", "name", "functionSize")),
            "sources": table(sources, ("filename",), uuid=None),
            "stringArray": list(strings),
        }

    def _number_stack(self, stack: Stack) -> int:
        number = None
        if stack.cut or not stack.frames:
            label = (cut_label(stack.cut), _CUT) if stack.cut else ("[no stack]", _OTHER)
            number = self._stacks[None, self._label(*label)]
        inline_depth = 0
        for frame in stack.frames:
            inline_depth = inline_depth + 1 if frame.inlined else 0
            number = self._stacks[number, self._frame(frame, inline_depth)]
        assert number is not None
        return number

    def _number_frame(self, frame: Frame, inline_depth: int) -> int:
        if frame.kind is CodeKind.WAITING:
            return self._label(frame.function, f"Wait: {frame.function.strip('[]')}")
        module = frame.module
        if frame.identity not in self._compiled:
            module = module._replace(name=frame.module_label)
        function = self._functions[
            self._strings[visible(frame.function)],
            self._modules[module] if module.name else _NONE,
            self._files[frame.file] if frame.file else None,
            frame.start_line or None,
        ]
        category = _KINDS[frame.kind]
        if frame.kind is CodeKind.JIT and frame.tier:
            category += f": {frame.tier}"
        if frame.is_of_language:
            self._scripted.add(function)
        # The profiler holds addresses in 32 signed bits.
        address = frame.address if 0 < frame.address < 2**31 else _NONE
        line = frame.line or None
        return self._frames[function, self._categories[category], address, line, inline_depth]

    def _label(self, name: str, category: str) -> int:
        function = self._functions[self._strings[name], _NONE, None, None]
        return self._frames[function, self._categories[category], _NONE, None, 0]


def table(
    rows: Collection[Sequence[object]], names: Sequence[str], **constants: object
) -> dict[str, object]:
    """The format keeps a table as one list for each column."""
    columns = {name: [row[index] for row in rows] for index, name in enumerate(names)}
    columns |= {name: [value] * len(rows) for name, value in constants.items()}
    return {**columns, "length": len(rows)}
