"""What all benchmarks share: options, alternating rounds, spreads, tables and verdicts.

Standard output is Markdown, as docs/performance.md holds it. Progress goes to standard error.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
from typing import NamedTuple


class Spread(NamedTuple):
    """One figure from each round: the extremes, or of twenty and more the quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values):
        values = sorted(values)
        outer = len(values) // 4 if len(values) >= 20 else 0
        return cls(statistics.median(values), values[outer], values[-1 - outer])

    def __format__(self, spec):
        median, low, high = (format(value, spec) for value in self)
        return median if low == high else f"{median} ({low} to {high})"


def spread(results, field):
    return Spread.of(getattr(result, field) for result in results)


def ratios(ours, theirs, field):
    """Round by round, so that a slow spell of the machine is on both sides."""
    pairs = zip(ours, theirs, strict=True)
    return Spread.of(getattr(one, field) / getattr(other, field) for one, other in pairs)


def alternate(rounds, contenders):
    """Each round calls every contender once, and another goes first. Returns results by name."""
    names = list(contenders)
    results = {name: [] for name in names}
    for number in range(rounds):
        if number % (rounds // 10 + 1) == 0:
            progress(f"round {number + 1} of {rounds}")
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results


def progress(text):
    print(f"  {text}", file=sys.stderr, flush=True)


def print_table(heads, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    print(lines[0], "|---" * len(heads) + "|", *lines[1:], "", sep="\n", flush=True)


def print_spreads(head, results_by_name, columns):
    """A row for each name. `columns` has a heading and a format for each field of the results."""

    def cell(results, field, spec):
        return "" if getattr(results[0], field) is None else format(spread(results, field), spec)

    rows = [
        [name, *(cell(results, field, spec) for field, (_, spec) in columns.items())]
        for name, results in results_by_name.items()
    ]
    print_table([head, *(heading for heading, _ in columns.values())], rows)


class Verdict(NamedTuple):
    measure: str
    measured: str
    target: str
    is_met: bool


def at_most(measure, value, limit, spec, unit=""):
    """A spread is judged by its median."""
    is_met = getattr(value, "median", value) <= limit
    return Verdict(measure, _with_unit(value, spec, unit), f"at most {limit:{spec}}{unit}", is_met)


def at_least(measure, value, limit, spec, unit=""):
    is_met = getattr(value, "median", value) >= limit
    return Verdict(measure, _with_unit(value, spec, unit), f"at least {limit:{spec}}{unit}", is_met)


def _with_unit(value, spec, unit):
    figure, space, extremes = format(value, spec).partition(" ")
    return figure + unit + space + extremes


def hardware():
    facts = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    cpu = {key: text.strip() for key, _, text in (x.partition(":") for x in facts.splitlines())}
    host = f" under {cpu['Hypervisor vendor']}" if "Hypervisor vendor" in cpu else ""
    return (
        f"{os.cpu_count()} CPUs ({cpu['Model name']}, {platform.machine()}){host}, "
        f"Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}. "
        f"The load average at the start was {os.getloadavg()[0]:.1f}."
    )


def parse_options(description, defaults, arguments=None):
    """Each default becomes an option: a switch, several words, or one value of its type."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in defaults.items():
        if isinstance(default, bool):
            form = {"action": "store_true"}
        else:
            form = {"nargs": "+"} if isinstance(default, tuple) else {"type": type(default)}
            form["help"] = "default: %(default)s"
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, **form)
    return vars(parser.parse_args(arguments))


def conclude(verdicts):
    """Returns the exit status."""
    rows = [(*verdict[:3], "met" if verdict.is_met else "**missed**") for verdict in verdicts]
    print_table(("measure", "measured", "target", "verdict"), rows)
    return 0 if all(verdict.is_met for verdict in verdicts) else 1


def main(benchmark):
    """`benchmark` prints tables and returns verdicts. Its keyword arguments are the options."""
    options = parse_options(benchmark.__globals__["__doc__"], benchmark.__kwdefaults__ or {})
    print(hardware(), end="\n\n", flush=True)
    sys.exit(conclude(benchmark(**options)))
