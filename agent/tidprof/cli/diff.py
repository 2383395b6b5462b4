"""Compare two saved profiles, and tell real changes from sampling noise."""

import argparse
import sys

from tidprof.cli import frame_options, outputs, saved_profiles, values
from tidprof.cli.diff_table import print_comparison
from tidprof.cli.messages import say
from tidprof.errors import TidprofError, UsageError
from tidprof.formats.imported import ASSUMED_RATE, RATE_NOTE
from tidprof.profile.comparison import Comparison, TotalChange, compare
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import Profile
from tidprof.profile.quality import headline, plural, quality_line, total_quality
from tidprof.profile.text import printable
from tidprof.viewer import diff_svg, html

_DEFAULT_ROWS = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="pprof or folded")
    parser.add_argument("after", metavar="AFTER")
    parser.add_argument(
        *("-o", "--output"),
        action="append",
        default=[],
        metavar="FILE",
        help="a red and blue flame graph, ending in .html or .svg; repeatable",
    )
    parser.add_argument(
        "--fail-above",
        type=values.percent,
        metavar="PERCENT",
        help="exit with 1 if a function's self or total share grew, beyond sampling noise, "
        "by more than this many percentage points",
    )
    parser.add_argument(
        "--fail-total-above",
        type=values.growth,
        metavar="PERCENT",
        help="exit with 1 if the total time grew by more than this, and beyond sampling noise",
    )
    parser.add_argument(
        *("-n", "--limit"),
        type=values.positive_integer,
        default=_DEFAULT_ROWS,
        metavar="ROWS",
        help=f"(default {_DEFAULT_ROWS})",
    )
    saved_profiles.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = arguments.before, arguments.after
    for path in arguments.output:
        if not path.lower().endswith((".html", ".svg")):
            raise UsageError(f"a difference cannot go to '{printable(path)}'. Use .html or .svg.")
    destinations = outputs.destinations(arguments.output, paths)
    frames = frame_options.read(arguments)
    loaded = saved_profiles.load(paths, arguments)
    before, after = (_prepare(*pair, frames, arguments) for pair in zip(paths, loaded, strict=True))
    shown = list(map(frames.for_people, (before, after)))
    comparison = compare(*shown)
    captions = [_caption("Before", paths[0], before), _caption("After", paths[1], after)]
    if shown[0] is not before or shown[1] is not after:
        captions.append(frame_options.HIDDEN_HINT)
    for destination in destinations:
        is_svg = destination.path.lower().endswith(".svg")
        render = diff_svg.render if is_svg else html.render_comparison
        outputs.write(destination, render(comparison, captions))
    try:
        print_comparison(comparison, captions, arguments.limit, sys.stdout)
    except BrokenPipeError:
        # A reader that leaves early must not turn a regression into a success.
        if not _has_regressed(comparison, arguments):
            raise
        sys.stdout = sys.stderr
        return 1
    return int(_has_regressed(comparison, arguments))


def _prepare(
    path: str, profile: Profile, frames: FrameOptions, arguments: argparse.Namespace
) -> Profile:
    name = f"'{printable(path)}'"
    profile = frames.for_files(saved_profiles.narrow(profile, arguments, name))
    total = total_quality(profile)
    if total.sampled_ns <= 0 or total.samples <= 0:
        raise TidprofError(f"{name} has no samples to compare. Record it again, for longer.")
    if poor := [verdict.text for verdict in quality_line(profile, total) if verdict.poor]:
        say(f"warning: flaws in {name} may look like changes: {'; '.join(poor)}")
    return profile


def _caption(side: str, path: str, profile: Profile) -> str:
    total = total_quality(profile)
    if RATE_NOTE in profile.notes:
        samples = plural(total.samples, "sample")
        return f"{side}: {printable(path)}, {samples}, whose times assume {ASSUMED_RATE} Hz"
    return f"{side}: {printable(path)}, {headline(profile, total)}"


def _has_regressed(comparison: Comparison, arguments: argparse.Namespace) -> bool:
    has_share_grown = _has_share_grown(comparison, arguments.fail_above)
    return _has_total_grown(comparison.total, arguments.fail_total_above) or has_share_grown


def _has_total_grown(total: TotalChange, limit: float | None) -> bool:
    if limit is None or total.percent <= limit:
        return False
    growth = f"the total time grew by {total.percent:.1f}%, which is more than {limit:g}%"
    if total.is_real:
        say(f"failed: {growth}")
    else:
        say(f"warning: {growth}, but within sampling noise. Record for longer to be sure.")
    return total.is_real


def _has_share_grown(comparison: Comparison, limit: float | None) -> bool:
    if limit is None:
        return False
    grown = [each for each in comparison.functions if each.real_growth > limit]
    if grown:
        worst = max(grown, key=lambda each: (each.real_growth, each.own.points))
        say(
            f"failed: {plural(len(grown), 'function')} grew by more than {limit:g} points; "
            f"the most was {worst.name}, by {worst.real_growth:.1f}"
        )
    elif any(max(each.own.points, each.total.points) > limit for each in comparison.functions):
        say(
            f"warning: some shares grew by more than {limit:g} points, but within sampling noise. "
            "Record for longer to be sure."
        )
    return bool(grown)
