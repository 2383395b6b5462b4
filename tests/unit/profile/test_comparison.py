import random
from collections import Counter
from fractions import Fraction
from math import comb

import pytest

from tests.unit.formats.examples import LIBC, MAIN, mixed_profile, native, profile_of, script
from tidprof.formats.folded import reader as folded_reader
from tidprof.formats.folded import writer as folded
from tidprof.profile import significance
from tidprof.profile.comparison import compare
from tidprof.profile.model import Module, Stack
from tidprof.profile.significance import chance_of_difference, effective_samples, real_changes


@pytest.mark.parametrize(
    "table", [(9, 1, 10, 12), (3, 0, 3, 3), (70, 20, 300, 200), (1, 0, 5, 900)]
)
def test_the_chance_is_that_of_counting_every_split(table):
    hits_a, hits_b, size_a, size_b = table
    hits = hits_a + hits_b
    ways = sum(comb(size_a, a) * comb(size_b, hits - a) for a in range(hits_a, hits + 1))
    expected = float(2 * Fraction(ways, comb(size_a + size_b, hits)))
    assert chance_of_difference(*table) == pytest.approx(expected)
    assert chance_of_difference(hits_b, hits_a, size_b, size_a) == pytest.approx(expected)


def test_the_normal_curve_takes_over_smoothly(monkeypatch):
    table = 40_900, 80_000, 200_000, 400_000
    approximate = chance_of_difference(*table)
    monkeypatch.setattr(significance, "_LARGE_VARIANCE", 10**9)
    assert approximate == pytest.approx(chance_of_difference(*table), rel=0.05)


def test_many_functions_raise_few_false_alarms_and_hide_no_large_change():
    dice, sizes = random.Random(1), (2000, 3000)
    weights = [1 / rank for rank in range(1, 301)]

    def verdicts(after_weights):
        before = Counter(dice.choices(range(300), weights, k=sizes[0]))
        after = Counter(dice.choices(range(300), after_weights, k=sizes[1]))
        return real_changes(
            [(before[f] / sizes[0], after[f] / sizes[1]) for f in range(300)], sizes
        )

    # At the promised 1%, more than six in 200 happens once in 200 times.
    assert sum(any(verdicts(weights)) for _ in range(200)) <= 6
    assert all(verdicts([weights[0], 2 * weights[1], *weights[2:]])[1] for _ in range(20))


def test_one_heavy_sample_is_little_evidence():
    profile = profile_of((MAIN, [native("f")], 1000))
    assert effective_samples(profile) == 1000
    profile.add(MAIN, Stack((native("g"),)), 10**10)
    assert effective_samples(profile) == 4


def test_a_rebuild_is_no_change():
    def build(module, line, offset, scale):
        unnamed = native(f"[libc.so.6+{offset:#x}]", offset, LIBC)._replace(named=False)
        moved = native("f", offset, Module(module))._replace(file=f"/{module}/f.c", start_line=line)
        return profile_of((MAIN, [moved], 300 * scale), (MAIN, [unnamed], 100 * scale))

    functions = compare(build("v1", 5, 0x10, 1), build("v2", 9, 0x20, 7)).functions
    assert [(f.name, f.own.points) for f in functions] == [("[libc.so.6]", 0), ("f", 0)]


def test_namesakes_in_different_files_are_kept_apart():
    a, b = (script("run", "")._replace(file=file) for file in ("/x/a.js", "/x/b.js"))
    before = profile_of((MAIN, [a], 300), (MAIN, [b], 100))
    after = profile_of((MAIN, [a], 100), (MAIN, [b], 300))
    growth = {f.name: f.real_growth for f in compare(before, after).functions}
    assert growth == {"run (a.js)": -50, "run (b.js)": 50}


def test_a_profile_equals_its_folded_form():
    read = folded_reader.parse(folded.render(mixed_profile()), folded_reader.Hints())
    functions = compare(mixed_profile(), read).functions
    assert len(functions) == 9
    assert all(abs(f.own.points) + abs(f.total.points) < 1e-9 for f in functions)
