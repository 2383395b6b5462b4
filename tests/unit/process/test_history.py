import os
import time

from hypothesis import given
from hypothesis import strategies as st

from tidprof.process.events import Executed, Forked, Gap, Mapped, Undecoded
from tidprof.process.history import History, Image
from tidprof.process.mappings import Mapping, parse_maps

# Above any real PID, so /proc has nothing to add.
PARENT, CHILD = 1 << 23, (1 << 23) + 1


def mapped(moment, pid, start, inode):
    mapping = Mapping(start, start + 0x1000, 0, 1, inode, b"/lib%d.so" % inode, moment)
    return Mapped(moment, pid, mapping)


def in_one_ring(*events, size=100):
    positions = {}
    for position, event in enumerate(events):
        positions.setdefault(event.pid, []).append(position)
    return Undecoded(events[-1].time, size, positions, events.__getitem__)


def history_of(*events):
    """The process changes CPUs after each event."""
    batches = [[in_one_ring(*events[1::2]), in_one_ring(*events[::2])]]
    history = History(lambda: batches.pop() if batches else [])
    history.update()
    return history


def inode_at(image, moment, address):
    mapping = image.table_at(moment).find(address)
    return mapping and mapping.inode


def test_an_address_keeps_its_meaning_for_earlier_samples():
    events = Executed(1, CHILD), mapped(2, CHILD, 0x1000, 7), mapped(9, CHILD, 0x1000, 8)
    image = history_of(*events).claim(CHILD, 5)

    assert [inode_at(image, moment, 0x1234) for moment in (5, 9)] == [7, 8]


def test_a_fork_inherits_what_was_mapped_by_then_and_an_exec_nothing():
    history = history_of(
        *(Executed(1, PARENT), mapped(2, PARENT, 0x1000, 7)),
        *(Forked(3, CHILD, PARENT), mapped(4, PARENT, 0x5000, 8)),
        *(Executed(6, CHILD), mapped(7, CHILD, 0x9000, 9)),
    )
    forked, executed = history.claim(CHILD, 5), history.claim(CHILD, 8)

    addresses = (0x1000, 0x5000, 0x9000)
    assert [inode_at(forked, 5, address) for address in addresses] == [7, None, None]
    assert [inode_at(executed, 8, address) for address in addresses] == [None, None, 9]
    assert (forked.is_current, executed.is_current) == (False, True)


def test_a_second_program_never_gets_the_first_ones_mappings():
    history = history_of(Executed(1, CHILD), mapped(2, CHILD, 0x1000, 7))
    first, second = history.claim(CHILD, 3), history.claim(CHILD, 4)

    assert (inode_at(first, 3, 0x1000), inode_at(second, 4, 0x1000)) == (7, None)


def test_the_old_program_seen_just_after_the_record_of_an_exec_takes_nothing_from_the_new():
    history = history_of(Executed(1, CHILD), mapped(3, CHILD, 0x1000, 7))
    history.claim(CHILD, 2)

    assert inode_at(history.claim(CHILD, 4), 4, 0x1000) == 7


def test_a_flood_of_records_displaces_only_old_ones():
    second, batches = 10**9, []
    history = History(batches.pop)
    for moment in range(1, 11):
        events = (
            Executed(moment * second, CHILD + moment),
            mapped(moment * second, CHILD + moment, 0x1000, 7),
        )
        batches.append([in_one_ring(*events, size=32 << 20)])
        history.update()

    remembered = [history.has_changed_program(CHILD + moment, since=0) for moment in range(1, 11)]
    assert remembered == 7 * [False] + 3 * [True]


def test_across_lost_records_only_what_is_unchanged_is_believed():
    pid, batches, now = os.getpid(), [], time.monotonic_ns()
    history = History(lambda: batches.pop() if batches else [])
    image = history.claim(pid, now)
    real = next(mapping for mapping in image.tables[0].mappings if mapping.inode)
    batches.append([in_one_ring(mapped(now + 1, pid, 0x1000, 7)), Gap(now + 2)])
    history.update()

    assert [inode_at(image, now + step, 0x1000) for step in (1, 3)] == [7, None]
    assert inode_at(image, now + 3, real.start) == real.inode
    assert history.gaps == 1


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5), st.integers(1, 3)), max_size=12))
def test_each_page_holds_what_was_last_mapped_there(mmaps):
    image, pages, truths = Image(CHILD, 0), {}, []
    for moment, (first, count, inode) in enumerate(mmaps, 1):
        image.add(Mapping(first << 12, (first + count) << 12, 0, 1, inode, b"/lib.so", moment))
        pages |= {first + index: (inode, index << 12) for index in range(count)}
        truths.append((moment, dict(pages)))

    for moment, truth in truths:
        for page, expected in truth.items():
            found = image.table_at(moment).find(page << 12)
            assert (found.inode, found.offset + (page << 12) - found.start) == expected


def test_maps_with_odd_paths():
    text = (
        b"1000-2000 r-xp 00003000 fe:01 42   /a dir/new\\012line.so (deleted)\n"
        b"2000-3000 rw-p 00000000 00:00 0 \n"
        b"3000-4000 rwxp 00000000 00:00 0 \n"
        b"ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0   [vsyscall]\n"
    )
    assert list(parse_maps(text)) == [
        Mapping(0x1000, 0x2000, 0x3000, os.makedev(0xFE, 1), 42, b"/a dir/new\nline.so"),
        Mapping(0x3000, 0x4000, 0, 0, 0, b""),
    ]
