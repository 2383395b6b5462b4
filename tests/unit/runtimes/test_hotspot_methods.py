"""Methods that take one another's address, in a made-up metaspace."""

import struct
import time

from tidprof.process.memory import Memory
from tidprof.runtimes.hotspot.layout import Layout
from tidprof.runtimes.hotspot.methods import Methods

METHOD, CONSTANTS, POOL, HOLDER, HOLDER_NAME, NAME, DESCRIPTOR = range(0x100, 0x800, 0x100)
LAYOUT = Layout(
    constants_name_index=8,
    constants_code_size=10,
    constants_size=16,
    pool_size=8,
    symbol_hash=2,
    symbol_length=4,
    symbol_body=6,
)
OFFSETS = {"ConstMethod::_signature_index": 12}
# Every other field lies where there are only zeros.
UNSET = 0x80


class Metaspace(Memory):
    def __init__(self):
        self.memory, self.data = self, bytearray(0x1000)
        struct.pack_into("Q", self.data, METHOD, CONSTANTS)
        struct.pack_into("QHHH", self.data, CONSTANTS, POOL, 1, 4, 2)
        struct.pack_into("4Q", self.data, POOL, HOLDER, 0, NAME, DESCRIPTOR)
        struct.pack_into("Q", self.data, HOLDER, HOLDER_NAME)
        self.put_symbol(NAME, b"run", 1)
        self.put_symbol(DESCRIPTOR, b"()V", 2)

    def __call__(self, *names):
        return OFFSETS.get(names[0], UNSET)

    def __contains__(self, name):
        return True

    def read(self, address, size):
        return bytes(self.data[address : address + size])

    def put_symbol(self, address, text, hashed):
        struct.pack_into(f"3H{len(text)}s", self.data, address, 1, hashed, len(text), text)


def test_methods_that_take_turns_at_one_address_keep_their_names():
    metaspace = Metaspace()
    methods = Methods(metaspace, LAYOUT, 0)

    def load(name, hashed):
        metaspace.put_symbol(HOLDER_NAME, name, hashed)
        return METHOD, methods.bytecode(METHOD).identity, time.monotonic_ns()

    first = load(b"One", 7)
    assert methods.find(*first).name == "One.run()"
    assert methods.find(*load(b"Two", 8)).name == "Two.run()"
    assert methods.find(*first).name == "One.run()"

    again = load(b"One", 7)
    assert methods.find(*again).name == methods.at(METHOD).name == "One.run()"
    assert methods.replacements == 2


def test_a_class_with_the_place_the_hash_and_the_length_of_the_last_one_is_told_from_it():
    metaspace = Metaspace()
    methods = Methods(metaspace, LAYOUT, 0)

    for number in range(2000):
        metaspace.put_symbol(HOLDER_NAME, b"Generated%04d" % number, 7)
        identity = methods.bytecode(METHOD).identity
        found = methods.find(METHOD, identity, time.monotonic_ns())
        assert found.name == f"Generated{number:04}.run()"
