import struct

from hypothesis import given
from hypothesis import strategies as st

from tests.unit.c_layout import BPF, assert_claims, struct_in
from tidprof.runtimes.scripts import notes
from tidprof.runtimes.scripts.notes import UNKNOWN_POSITION
from tidprof.runtimes.scripts.placement import place_by_count


def test_both_sides_have_the_same_notes():
    header = (BPF / "script_notes.h").read_text()
    declarations = header.partition("struct script_note {")[0] + "\n".join(
        struct_in("script_notes.h", name) for name in ("script_note", "text", "description")
    )
    members = ("subject", "value", "text_bytes", "character_size", "kind")
    claims = [
        f"sizeof(struct script_note) == {notes.NOTE.size}",
        f"offsetof(struct description, texts) == {notes.DETAILS.size}",
        f"TEXTS_PER_CODE == {notes.TEXTS_PER_CODE}",
        *(f"NOTE_{kind.name} == {kind.value}" for kind in notes.NoteKind),
        *(
            f"offsetof(struct script_note, {name}) == {struct.calcsize(notes.NOTE.format[:end])}"
            for end, name in enumerate(members, 1)
        ),
    ]
    assert_claims(claims, declarations + "\n")


def test_counting_goes_from_the_root_while_the_leaf_is_half_linked():
    assert place_by_count([[3], [2], [1]], True, [4, 8], None) == {4: [3, 2], 8: [1]}
    assert place_by_count([[1]], True, [0, 8], None) == {0: [], 8: [1]}


def test_counting_goes_from_the_leaf_if_either_list_is_cut():
    assert place_by_count([[3], [2], [1]], True, [4], 6) == {4: [3], 6: [2], 7: [1]}
    assert place_by_count([[3], [2]], False, [4, 8, 9], None) == {4: [3], 8: [2, UNKNOWN_POSITION]}


@given(st.lists(st.integers(1, 3), max_size=6), st.sets(st.integers(0, 9)), st.booleans())
def test_counting_keeps_every_frame_in_its_order(sizes, loops, is_cut):
    positions = iter(range(1, 100))
    runs = [[next(positions) for _ in range(size)] for size in sizes]
    places = place_by_count(runs, True, sorted(loops), 10 if is_cut else None)

    assert [each for index in sorted(places) for each in places[index]] == sum(runs, [])  # noqa: RUF017
