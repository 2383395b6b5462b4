"""Lays a view out as lines. A target's text only ever goes into `Text`, which reads no markup."""

import time

from rich.cells import cell_len
from rich.text import Text

from tidprof.cli.top.controls import HELP, Controls
from tidprof.cli.top.rows import ALL_THREADS, FunctionRow, ThreadRow
from tidprof.cli.top.view import View
from tidprof.formats.labels import process_label, visible
from tidprof.formats.terminal_text import (
    MAX_MODULE_WIDTH,
    cell,
    function_heading,
    function_text,
    share,
)
from tidprof.profile.quality import headline, quality_line
from tidprof.profile.text import printable

# A snapshot in a pipe is about one screen.
PLAIN_THREADS, PLAIN_FUNCTIONS = 15, 15
# The title, two headings, the functions' caption, the warnings and the keys.
_FIXED_LINES = 6
# With fewer columns, the process would push the thread's name off the screen.
_NARROW = 66
_PROCESS_WIDTH = 15


def screen_lines(controls: Controls, has_ended: bool, width: int, height: int) -> list[Text]:
    view = controls.view
    room = max(height - _FIXED_LINES, 2)
    thread_room = min(len(view.threads.rows), max(room * 2 // 5, 1))
    title = Text()
    for flag, is_set in ((" PAUSED ", controls.is_held), (" TARGET ENDED ", has_ended)):
        if is_set:
            title.append(flag, "bold reverse").append(" ")
    lines = [title + _title(view), *_tables(view, thread_room, room - thread_room, width, True)]
    lines += [Text()] * (height - len(lines))
    warning = Text(controls.message) if controls.prompt and controls.message else _warnings(view)
    lines = [*lines[: max(height - 2, 0)], warning, _last_line(controls, width)][-height:]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def plain_text(view: View) -> str:
    lines = [_title(view), *_tables(view, PLAIN_THREADS, PLAIN_FUNCTIONS, 100, False)]
    texts = (line.plain.rstrip() for line in (*lines, _warnings(view)))
    return "".join(f"{text}\n" for text in texts if text) + "\n"


def _title(view: View) -> Text:
    profile = view.snapshot.profile
    clock = time.strftime(
        "%H:%M:%S", time.localtime((profile.start_ns + profile.duration_ns) / 1e9)
    )
    samples = headline(profile, view.quality) if profile.duration_ns else "sampling"
    return Text.assemble(("tidprof top", "bold"), f"  {clock}  {samples}")


def _tables(view: View, threads: int, functions: int, width: int, has_cursor: bool) -> list[Text]:
    duration_ns = view.snapshot.profile.duration_ns
    sampled_ns = sum(weight.nanoseconds for weight in view.profile.stacks.values())
    module_width = max(min(MAX_MODULE_WIDTH, width // 5), len("MODULE"))

    def marked(line: Text, is_cursor: bool, has_focus: bool) -> Text:
        if not has_cursor:
            return line
        if not is_cursor:
            return Text(" ") + line
        if not has_focus:
            return Text("*") + line
        line = Text(f">{line.plain}", "reverse")
        line.truncate(width, overflow="ellipsis", pad=True)
        return line

    shown = view.threads.scroll(threads)
    labels = (process_label(view.threads.rows[index].key) for index in shown)
    process_width = max(min(max(map(cell_len, labels), default=0), width // 4), _PROCESS_WIDTH)
    columns = {"CPU": 7, "RUNQ": 7, "PID": 7, "TID": 7, "PROCESS": -process_width, "THREAD": -6}
    if is_narrow := width < _NARROW:
        del columns["PID"], columns["PROCESS"]
    heading = _heading(columns, view.threads.order, view.threads.filter, shown, view.threads.rows)
    lines = [marked(heading, False, False)]
    for index in shown:
        line = _thread_line(
            view.threads.rows[index], duration_ns, 0 if is_narrow else process_width
        )
        lines.append(marked(line, index == view.threads.cursor, view.focus is view.threads))

    table, shown = view.functions, view.functions.scroll(functions)
    columns = {"SELF": 7, "TOTAL": 7, "MODULE": -module_width, "FUNCTION": -8}
    remark = function_heading(table.rows[i].frame for i in shown).removeprefix("function")
    heading = _heading(columns, table.order, table.filter, shown, table.rows, remark.strip(", "))
    caption = _caption(view, width)
    if view.hides_interpreter:
        way = "a" if has_cursor else "--all-frames"
        caption.append(f"  (interpreter hidden; {way} shows it)", "not bold dim")
    lines += [caption, marked(heading, False, False)]
    for index in shown:
        line = _function_line(table.rows[index], sampled_ns, module_width)
        lines.append(marked(line, index == table.cursor and view.focus is table, True))
    if not table.rows:
        lacking = (
            "nothing matches" if table.filter else "no callers" if view.callees else "no samples"
        )
        lines.append(Text(f"  ({lacking})", "dim"))
    return lines


def _heading(
    columns: dict[str, int],
    order: str,
    containing: str,
    shown: range,
    rows: list[ThreadRow] | list[FunctionRow],
    remark: str = "",
) -> Text:
    """A negative width is that of a column of text, which is set flush left."""
    line = Text()
    for name, width in columns.items():
        # Without colours too, a mark says which column sorts.
        label = f"{name}*" if name == order else name
        line.append(f" {label:<{-width}} " if width < 0 else f"{label:>{width}} ", "bold")
    line.append(remark, "dim")
    if containing:
        line.append(f" /{printable(containing)}", "cyan")
    if 0 < len(shown) < len(rows):
        line.append(f" ({shown.start + 1}-{shown.stop} of {len(rows)})", "dim")
    return line


def _thread_line(row: ThreadRow, duration_ns: int, process_width: int) -> Text:
    """With no room for the process, its id goes too."""
    key = row.key
    pid, tid = (key.pid, key.tid) if key.tid > 0 else ("-", "-")
    line = Text(f"{_share(row.cpu_ns, duration_ns)} {_share(row.runqueue_ns, duration_ns)} ")
    if not process_width:
        return line + f"{tid:>7}  {row.name}"
    line.append(f"{pid:>7} {tid:>7}  ")
    process = "-" if key == ALL_THREADS else process_label(key)
    return line + cell(process, process_width) + f"  {row.name}"


def _caption(view: View, width: int) -> Text:
    row = view.thread
    whose = f"{row.name} (tid {row.key.tid})" if row.key.tid > 0 else row.name
    if not view.callees:
        return Text(f"Functions of {whose}", "bold cyan")
    # The function whose callers these are must stay in sight, however long the chain.
    inner, *outer = (visible(frame.function) for frame in view.callees)
    chain = " < ".join([inner, *outer])
    if outer and len(chain) + len(whose) + len("Callers of  in ") > width:
        chain = " < ".join([inner[: width // 4], *(["..."] if outer[1:] else []), outer[-1]])
    return Text(f"Callers of {chain} in {whose}", "bold cyan")


def _function_line(row: FunctionRow, sampled_ns: int, module_width: int) -> Text:
    frame = row.frame
    line = Text(f"{_share(row.self_ns, sampled_ns)} {_share(row.total_ns, sampled_ns)}  ")
    return Text.assemble(
        line, cell(frame.module_label, module_width, "dim"), "  ", function_text(frame)
    )


def _warnings(view: View) -> Text:
    profile = view.snapshot.profile
    # The first compares two clocks, which a sliding window reads at slightly different times.
    poor = [verdict.text for verdict in quality_line(profile, view.quality)[1:] if verdict.poor]
    return Text("; ".join([*poor, *profile.notes[-1:]]), "yellow")


def _last_line(controls: Controls, width: int) -> Text:
    prompt = controls.prompt
    if prompt is None:
        return Text(controls.message, "bold") if controls.message else Text(HELP, "dim")
    typed = printable(prompt.text)[-max(width - len(prompt.label) - 1, 1) :]
    hint = "" if prompt.text else prompt.default
    return Text.assemble((prompt.label, "bold"), typed, (" ", "reverse"), (hint, "dim"))


def _share(part: int, whole: int) -> str:
    return share(part, whole, width=7)
