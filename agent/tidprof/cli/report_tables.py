"""The tables of `report`: functions, source lines, and callers and callees."""

from collections.abc import Callable

from rich.cells import cell_len
from rich.text import Text

from tidprof.cli.terminal_report import self_split
from tidprof.errors import TidprofError
from tidprof.formats.labels import cut_label, visible
from tidprof.formats.terminal_text import (
    MAX_MODULE_WIDTH,
    cell,
    function_heading,
    function_text,
    share,
)
from tidprof.profile.calls import neighbours
from tidprof.profile.model import JIT_MODULE, Frame, Profile, Weight
from tidprof.profile.quality import duration_text, plural
from tidprof.profile.totals import FunctionTotal, function_totals

# Each takes a pass over the stacks and a screenful.
MAX_CALL_TABLES = 10


class Tables:
    """Renders the tables of one profile for the terminal."""

    def __init__(self, profile: Profile, rows: int, by_total: bool) -> None:
        self._profile = profile
        self._rows = rows
        self._by_total = by_total
        self._whole_ns = sum(weight.nanoseconds for weight in profile.stacks.values())
        # A wait's samples differ in weight, so their number says little.
        self._in_samples = profile.mode == "cpu"
        self._unit = "samples" if self._in_samples else "time"

    def flat(self) -> list[Text]:
        return self._ranking(function_totals(self._profile), "function", function_text)

    def lines(self) -> list[Text]:
        lines = function_totals(self._profile, key=lambda frame: (frame.identity, frame.line))
        if not any(line.frame.line for line in lines):
            raise TidprofError(
                "the profile has no line numbers. Record code that has debug information "
                "(built with -g), and keep the profile as .pb.gz."
            )
        return self._ranking(lines, "line", _line_text)

    def calls(self, is_wanted: Callable[[Frame], bool]) -> list[list[Text]]:
        totals = function_totals(self._profile, keeps_waits=True)
        functions = [each for each in totals if is_wanted(each.frame)]
        if not functions:
            raise TidprofError(
                "no function matches --callers. A glob must match a whole name: try '*NAME*'. "
                "For one of an interpreter's own, add --all-frames."
            )
        functions.sort(key=lambda function: -function.total_ns)
        tables = list(map(self._calls_of, functions[:MAX_CALL_TABLES]))
        if rest := functions[MAX_CALL_TABLES:]:
            tables.append([Text(f"The glob also matches {plural(len(rest), 'colder function')}.")])
        return tables

    def _ranking(
        self, totals: list[FunctionTotal], noun: str, label: Callable[[Frame], Text]
    ) -> list[Text]:
        if self._by_total:
            totals = sorted(totals, key=lambda each: -each.total_ns)
        shown, rest = totals[: self._rows], totals[self._rows :]
        if not shown:
            return []
        widest = max(cell_len(each.frame.module_label) for each in shown)
        width = widest and min(max(widest, len("module")), MAX_MODULE_WIDTH) + 2
        headings = f"{'self':>6}{self._unit:>11}  {'total':>6}{self._unit:>11}  "
        title = "line being run" if noun == "line" else function_heading(e.frame for e in shown)
        lines = [Text(f"{headings}{'module':<{width}.{width}}{title}", "bold")]
        for each in shown:
            line = Text(self._figures(Weight(each.self_samples, each.self_ns)))
            line.append(self._figures(Weight(each.total_samples, each.total_ns)))
            if width:
                line.append_text(cell(each.frame.module_label, width - 2, "dim")).append("  ")
            line.append_text(label(each.frame))
            if split := self_split(each):
                line.append(f"  {split}", "magenta")
            lines.append(line)
        if rest:
            left = Weight(sum(r.self_samples for r in rest), sum(r.self_ns for r in rest))
            figures = self._figures(left).ljust(len(headings) + width)
            lines.append(Text(figures + plural(len(rest), f"more {noun}"), "dim"))
        return lines

    def _calls_of(self, function: FunctionTotal) -> list[Text]:
        found = neighbours(self._profile, function.frame)
        callers = [(_identity_text(key), weight) for key, weight in found.callers.items()]
        for reason, weight in found.outermost.items():
            callers.append((Text(cut_label(reason) if reason else "[root]", "dim"), weight))
        callees = [(_identity_text(key), weight) for key, weight in found.callees.items()]
        own = f"  self {share(function.self_ns, self._whole_ns).strip()}"
        has_lines = any(key[3] for key in (function.frame.identity, *found.callers, *found.callees))
        title = "callers, function and callees" + (", and their first lines" if has_lines else "")
        return [
            Text(f"{'share':>6}{self._unit:>11}  {title}", "bold"),
            *self._edges(callers, "caller"),
            Text.assemble(
                (self._figures(Weight(function.total_samples, function.total_ns)), "bold"),
                _identity_text(function.frame.identity, "bold"),
                own,
            ),
            *self._edges(callees, "callee"),
        ]

    def _edges(self, edges: list[tuple[Text, Weight]], noun: str) -> list[Text]:
        edges.sort(key=lambda edge: (-edge[1].nanoseconds, edge[0].plain))
        lines = [
            Text.assemble(self._figures(weight), (f"  {noun}  ", "dim"), name)
            for name, weight in edges[: self._rows]
        ]
        if rest := edges[self._rows :]:
            indent = " " * len(self._figures(Weight()))
            lines.append(Text(f"{indent}  {plural(len(rest), f'more {noun}')}", "dim"))
        return lines

    def _figures(self, weight: Weight) -> str:
        amount = f"{weight.samples:,}" if self._in_samples else duration_text(weight.nanoseconds)
        return f"{share(weight.nanoseconds, self._whole_ns)}{amount:>11}  "


def _line_text(frame: Frame) -> Text:
    if not frame.line:
        return Text.assemble(("[no line]  ", "dim"), visible(frame.function))
    return Text(f"{frame.file.rpartition('/')[2]}:{frame.line}  {visible(frame.function)}")


def _identity_text(identity: tuple[str, str, str, int], style: str = "") -> Text:
    name, module, file, start_line = identity
    place = file.rpartition("/")[2] + (f":{start_line}" if start_line else "") if file else module
    place = "" if place == JIT_MODULE.name else place
    return Text.assemble((visible(name), style), (f" {place}".rstrip(), "dim"))
