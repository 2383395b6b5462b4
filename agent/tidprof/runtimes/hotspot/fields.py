"""Where the fields of a Java class lie in its objects. See oops/fieldInfo.hpp in HotSpot."""

from collections.abc import Iterator

from tidprof.runtimes.hotspot.encoding import read_unsigned
from tidprof.runtimes.hotspot.structs import UnpublishedError, VmStructs, read_number

# The classes that are read have a few dozen fields.
_MAX_TABLE_BYTES = 4096
_MAX_NAME = 64
_STREAM = "InstanceKlass::_fieldinfo_stream"
# Each of these flags adds one number to a field's entry in the stream.
_FLAGS_WITH_A_VALUE = ("initialized", "generic", "contended")


def field_offsets(vm: VmStructs, class_name: str, *names: str) -> list[int] | None:
    """For a class of java.lang. None if it is not loaded yet. Raises UnpublishedError."""
    return fields_in(vm, read_number(vm.memory, class_slot(vm, class_name)), class_name, *names)


def class_slot(vm: VmStructs, class_name: str) -> int:
    """Its place in the JVM's array of the classes that it needs itself. Few are published."""
    return vm(
        f"vmClasses::_klasses[static_cast<int>(vmClassID::{class_name}_klass_knum)]",
        f"SystemDictionary::_well_known_klasses[SystemDictionary::{class_name}_klass_knum]",
    )


def symbol_text(vm: VmStructs, symbol: int) -> str:
    size = min(vm.field(symbol, "Symbol::_length", 2), _MAX_NAME)
    return vm.memory.read(symbol + vm("Symbol::_body"), size).decode("latin-1")


def fields_in(vm: VmStructs, holder: int, class_name: str, *names: str) -> list[int] | None:
    """As `field_offsets`, for the InstanceKlass at `holder`."""
    pool = vm.field(holder, "InstanceKlass::_constants") if holder else 0
    if not pool:
        return None
    offsets = {}
    try:
        for index, offset in (_from_stream if _STREAM in vm else _from_array)(vm, holder):
            symbol = read_number(vm.memory, pool + vm("ConstantPool") + 8 * index)
            offsets[symbol_text(vm, symbol)] = offset
        return [offsets[name] for name in names]
    except (LookupError, TypeError):
        raise UnpublishedError(f"the fields of {class_name}") from None


def _from_stream(vm: VmStructs, holder: int) -> Iterator[tuple[int, int]]:
    """From JDK 21 on. Gives the index of each field's name, and its offset."""
    data, position = _array_bytes(vm, vm.field(holder, _STREAM), 1), 0

    def numbers(count: int) -> list[int]:
        nonlocal position
        values = []
        for _ in range(count):
            value, position = read_unsigned(data, position, excluded=1)
            values.append(value)
        return values

    optional = sum(1 << vm(f"FieldInfo::FieldFlags::_ff_{name}") for name in _FLAGS_WITH_A_VALUE)
    declared, _injected = numbers(2)
    for _ in range(declared):
        name, _signature, offset, _access, flags = numbers(5)
        numbers((flags & optional).bit_count())
        yield name, offset


def _from_array(vm: VmStructs, holder: int) -> Iterator[tuple[int, int]]:
    slots = memoryview(_array_bytes(vm, vm.field(holder, "InstanceKlass::_fields"), 2)).cast("H")
    for number in range(vm.field(holder, "InstanceKlass::_java_fields_count", 2)):
        entry = slots[number * vm("FieldInfo::field_slots") :]
        name, low, high = (
            entry[vm(f"FieldInfo::{slot}_offset")]
            for slot in ("name_index", "low_packed", "high_packed")
        )
        yield name, (high << 16 | low) >> vm("FIELDINFO_TAG_SIZE")


def _array_bytes(vm: VmStructs, array: int, item_size: int) -> bytes:
    size = min(vm.field(array, "Array<int>::_length", 4) * item_size, _MAX_TABLE_BYTES)
    return vm.memory.read(array + vm("Array<u1>::_data"), size)
