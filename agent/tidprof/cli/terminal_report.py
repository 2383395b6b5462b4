"""What `record` prints when it is done: threads, hottest functions and quality."""

from collections import Counter, defaultdict
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tidprof.cli.frame_options import HIDDEN_HINT
from tidprof.formats.labels import shown_names, thread_label_parts
from tidprof.formats.terminal_text import (
    MAX_MODULE_WIDTH,
    cell,
    function_heading,
    function_text,
    share,
)
from tidprof.profile.model import Profile, Thread
from tidprof.profile.quality import (
    Quality,
    Verdict,
    busiest_first,
    combine,
    counted,
    duration_text,
    headline,
    plural,
    quality_by_thread,
    quality_line,
)
from tidprof.profile.totals import FunctionTotal, function_totals
from tidprof.profile.waits import WAIT_KINDS

# With these, the report about fills one screen; the files hold the rest.
MAX_THREAD_ROWS = 10
MAX_FUNCTION_ROWS = 15
# What a pipe or a file gets, whatever terminal stdin or stderr happens to be.
PLAIN_WIDTH = 100


def print_report(
    profile: Profile,
    file: TextIO,
    tables: list[list[Text]] | None = None,
    shown: Profile | None = None,
) -> None:
    """`shown` has the frames to list, and is `profile` itself unless the interpreter's are hidden.

    `tables` take the place of the hottest functions, and only a terminal crops them.
    """
    console, shown = console_for(file), shown or profile
    threads = quality_by_thread(profile)
    total = combine(threads.values())
    lines = [Text(headline(profile, total), "bold"), Text()]
    hottest = [] if tables else [_function_lines(function_totals(shown), total, console.width)]
    for table in filter(None, [_thread_lines(profile, threads, total), *(tables or hottest)]):
        lines += [*table, Text()]
    if shown is not profile:
        lines.insert(-1, Text(HIDDEN_HINT, "dim"))
    print_lines(console, lines, crop=file.isatty() or not tables)
    ending = [_quality_text(quality_line(profile, total), console.width)]
    if profile.problems.total():
        ending.append(Text.assemble(("Problems: ", "bold"), counted(profile.problems)))
    print_lines(console, [part for text in ending for part in text.wrap(console, console.width)])


def console_for(file: TextIO) -> Console:
    return Console(file=file, width=None if file.isatty() else PLAIN_WIDTH)


def print_lines(console: Console, lines: list[Text], crop: bool = True) -> None:
    with console.capture() as capture:
        if crop:
            for line in lines:
                console.print(line, no_wrap=True, overflow="ellipsis")
        elif lines:
            console.print(Text("\n").join(lines), soft_wrap=True)
    # A terminal that cannot show a name must not cost the whole report.
    console.file.write(capture.get().encode(console.encoding, "replace").decode(console.encoding))
    console.file.flush()


def _thread_lines(profile: Profile, threads: dict[Thread, Quality], total: Quality) -> list[Text]:
    # An imported profile may know nothing of threads, which leaves only its waits to show.
    if not threads or (profile.mode == "cpu" and not any(map(any, threads))):
        return []
    namesakes: defaultdict[tuple[str, str], list[Thread]] = defaultdict(list)
    for thread in threads:
        namesakes[shown_names(thread)].append(thread)
    rows = [(group, combine(threads[each] for each in group)) for group in namesakes.values()]
    rows.sort(key=lambda row: busiest_first(row[1]))

    def figures(quality: Quality) -> str:
        columns = _times(profile, quality, total).values()
        times = "".join(f"{duration_text(ns):>12}" for ns in columns)
        return f"{share(quality.sampled_ns, total.sampled_ns)}{times}  "

    headings = "".join(f"{heading:>12}" for heading in _times(profile, total, total))
    lines = [Text(f"{'share':>6}{headings}  thread", "bold")]
    for group, quality in rows[:MAX_THREAD_ROWS]:
        name, details = thread_label_parts(group[0], len(group))
        lines.append(Text.assemble(figures(quality), name, (f" {details}".rstrip(), "dim")))
    if rest := rows[MAX_THREAD_ROWS:]:
        more = plural(sum(len(group) for group, _ in rest), "more thread")
        lines.append(Text(figures(combine(quality for _, quality in rest)) + more, "dim"))
    return lines


def _times(profile: Profile, quality: Quality, total: Quality) -> dict[str, int]:
    """A thread's columns, by heading."""
    if profile.mode == "cpu":
        accounted = {"accounted": quality.accounted_ns} if profile.is_accounted else {}
        return {"sampled": quality.sampled_ns, **accounted}
    if profile.is_imported and not total.waited_ns.keys() & WAIT_KINDS:
        return {"waited" if profile.mode == "off-cpu" else "time": quality.sampled_ns}
    waits = (quality.waited_ns[name] for name in WAIT_KINDS)
    on_cpu = {"on CPU": quality.on_cpu_ns} if profile.mode == "wall" else {}
    return on_cpu | dict(zip(("sleeping", "uninterr.", "run queue"), waits, strict=True))


def _function_lines(functions: list[FunctionTotal], total: Quality, width: int) -> list[Text]:
    running = [function for function in functions if function.self_ns]
    shown, rest = running[:MAX_FUNCTION_ROWS], running[MAX_FUNCTION_ROWS:]
    if not shown:
        return []
    heading = f"{'self':>6}  {'total':>6}  "
    widest = max(cell_len("module"), *(cell_len(each.frame.module_label) for each in shown))
    module_width = min(widest, MAX_MODULE_WIDTH, width // 4)
    noun = function_heading(each.frame for each in shown)
    lines = [Text(f"{heading}{'module':<{module_width}}  {noun}", "bold")]
    for function in shown:
        frame = function.frame
        line = Text.assemble(
            f"{share(function.self_ns, total.sampled_ns)}  ",
            f"{share(function.total_ns, total.sampled_ns)}  ",
            cell(frame.module_label, module_width, "dim"),
            "  ",
            function_text(frame),
        )
        lines.append(line)
        if split := self_split(function):
            if line.cell_len + len(split) + 2 > width:
                lines.append(Text(" " * (len(heading) + module_width + 2)))
            lines[-1].append(f"  {split}", "magenta")
    if rest:
        left = share(sum(function.self_ns for function in rest), total.sampled_ns)
        more = plural(len(rest), "more function")
        lines.append(Text(f"{left:<{len(heading) + module_width}}  {more}", "dim"))
    return lines


def self_split(function: FunctionTotal) -> str:
    """The self time by kind of wait, or else by tier and certainty; empty if it has none."""
    if not function.self_by_wait:
        doubt = function.uncertain_ns / (function.self_ns or 1)
        mark = f"uncertain {doubt:.0%}" if doubt >= 0.005 else ""
        return "; ".join(filter(None, (_tier_split(function.self_by_tier), mark)))
    states = Counter({name.strip("[]"): ns for name, ns in function.self_by_wait.items()})
    states["on CPU"] = function.self_ns - function.self_by_wait.total()
    # What would round to 0% is only clutter.
    return _tier_split(Counter({s: ns for s, ns in states.items() if 200 * ns > function.self_ns}))


def _tier_split(by_tier: Counter[str]) -> str:
    if not any(by_tier):
        return ""
    whole = by_tier.total() or 1
    return ", ".join(f"{tier or 'other'} {ns / whole:.0%}" for tier, ns in by_tier.most_common())


def _quality_text(verdicts: list[Verdict], width: int) -> Text:
    """Break between clauses, so that no figure is parted from its meaning."""
    label = "Quality: "
    lines = [Text.assemble((label, "bold"))]
    for index, verdict in enumerate(verdicts):
        if index:
            lines[-1].append(";")
            if lines[-1].cell_len + len(verdict.text) + 2 > width:
                lines.append(Text(" " * len(label)))
            else:
                lines[-1].append(" ")
        lines[-1].append(verdict.text, "bold red" if verdict.poor else "")
    return Text("\n").join(lines)
