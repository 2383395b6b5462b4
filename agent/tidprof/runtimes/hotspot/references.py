"""How a reference in the Java heap becomes an address, which depends on the JVM's flags."""

from tidprof.runtimes.hotspot.structs import VmStructs, read_number

# Generational ZGC keeps an address above 13 to 16 bits of colour. On x86-64 the highest of those
# is the one of its four remapped bits that is set (gc/z/zAddress.hpp).
_REMAPPED_SHIFT, _REMAPPED_MASK = 12, 15
_Z_GLOBALS = "ZGlobalsForVMStructs::_instance_p"


class References:
    """Decodes the references of one JVM. Raises UnpublishedError while it is being made."""

    def __init__(self, vm: VmStructs, is_arm64: bool) -> None:
        self._memory, self._is_arm64 = vm.memory, is_arm64
        self.size = 4 if vm.flag(b"UseCompressedOops") else 8
        self.base = self.shift = 0
        if self.size == 4:
            owners = "CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."
            base, shift = (vm(*(owner + name for owner in owners)) for name in ("_base", "_shift"))
            self.base, self.shift = read_number(vm.memory, base), read_number(vm.memory, shift, 1)
        # The address of the mask that tells a reference which ZGC has yet to mend.
        self.stale_colours = 0
        # Under generational ZGC: the address of how many bits of colour a mended one has.
        self.colour_bits = 0
        if vm.flag(b"UseZGC"):
            self._describe_colours(vm)

    def address(self, reference: int) -> int:
        if self.size == 8:
            return self.uncoloured(reference)
        return reference and self.base + (reference << self.shift)

    def uncoloured(self, reference: int) -> int:
        if not self.colour_bits:
            return reference
        remapped = _REMAPPED_MASK if self._is_arm64 else reference >> _REMAPPED_SHIFT
        return reference >> _REMAPPED_SHIFT + (remapped & _REMAPPED_MASK).bit_length()

    def read_stale_colours(self) -> int:
        return self.stale_colours and read_number(self._memory, self.stale_colours)

    def _describe_colours(self, vm: VmStructs) -> None:
        # JDK 11 and 17 have only the first ZGC, 25 only the generational one, and 21 both.
        globals_name, mask = _Z_GLOBALS, "ZGlobalsForVMStructs::_ZAddressBadMask"
        if "XGlobalsForVMStructs" in vm and not vm.flag(b"ZGenerational"):
            globals_name, mask = (name.replace("Z", "X") for name in (globals_name, mask))
        elif mask not in vm:
            mask = "ZGlobalsForVMStructs::_ZPointerLoadBadMask"
            shift = "ZGlobalsForVMStructs::_ZPointerLoadShift"
            self.colour_bits = vm.field(vm.static(globals_name), shift)
        self.stale_colours = vm.field(vm.static(globals_name), mask)
