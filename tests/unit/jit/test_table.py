from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from tests.unit.jit.producers import surviving
from tidprof.jit.ranges import Cover, as_entries
from tidprof.jit.table import EntryTable

RANGES = st.tuples(st.integers(1, 200), st.integers(1, 6) | st.integers(1, 60))


@given(st.lists(st.lists(RANGES, min_size=1, max_size=25), max_size=8))
def test_table_keeps_exactly_the_entries_that_nothing_later_overlaps(batches):
    table, model = EntryTable(3), []
    with patch("tidprof.jit.table.BLOCK_ENTRIES", 4):
        for batch in batches:
            entries = [[at, at + size, len(model) + n] for n, (at, size) in enumerate(batch)]
            table.apply(as_entries(entries, 3))
            model += entries
    expected = [surviving(model, address) for address in range(262)]
    assert [table.at(address) for address in range(262)] == expected
    middle = sorted({tuple(entry) for entry in expected[50:120] if entry})
    assert [tuple(entry) for entry in table.within(50, 120, 100)] == middle


@given(st.lists(RANGES, min_size=1, max_size=30), st.integers(2, 5))
def test_a_coarser_cover_loses_no_address(ranges, count):
    entries = as_entries([(at, at + size) for at, size in ranges], 2)
    starts, ends = Cover.of(entries).coarsened(count)
    assert len(starts) <= count
    assert all(((starts <= at) & (at + size <= ends)).any() for at, size in ranges)
