from hypothesis import given
from hypothesis import strategies as st

from tidprof.runtimes.v8.wasm_names import find_names, name_in

HEADER = b"\0asm\1\0\0\0"


def sized(data):
    """The size is padded, as linkers leave it."""
    return bytes([len(data) & 127 | 128, len(data) >> 7]) + data


def names_of(module):
    places = find_names(lambda at, size: module[at : at + size], len(module))
    return {index: name_in(module[place:]) for index, place in enumerate(places) if place}


def test_the_name_section_goes_before_the_exports():
    exports = b"\3" + sized(b"a") + b"\0\1" + sized(b"memory") + b"\2\0" + sized(b"b") + b"\0\2"
    functions = b"\2" + b"\2" + sized(b"inner_b") + b"\x81\1" + sized("größe".encode())
    names = sized(b"name") + b"\0" + sized(sized(b"module")) + b"\1" + sized(functions)
    other = sized(b"nameless") + b"\1" + sized(b"\1\1" + sized(b"wrong"))
    module = HEADER + b"\7" + sized(exports) + b"\0" + sized(names) + b"\0" + sized(other)

    assert names_of(module) == {1: b"a", 2: b"inner_b", 129: "größe".encode()}


@given(st.sampled_from([b"", b"\7\x7f", b"\0\x7f\4name\1\x70"]), st.binary(max_size=60))
def test_any_bytes_give_names_that_are_in_them(start, rest):
    assert all(name in rest for name in names_of(HEADER + start + rest).values())
