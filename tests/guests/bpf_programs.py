"""Compiles the BPF programs for a guest's kernel, since bcc takes minutes under emulation."""

import os
import struct
import subprocess
from unittest import mock

from tidprof.kernel.loading.compiler import Platform, compile_programs
from tidprof.runtimes.registry import BPF_HEADERS

# The magic number, version 1, no flags, a header of 24 bytes, and types right after it.
_BTF_START = struct.pack("<HBBII", 0xEB9F, 1, 0, 24, 0)
# In an x86 image, as Documentation/arch/x86/boot.rst of the kernel has them.
_SETUP_SECTORS, _SETUP_MAGIC, _PAYLOAD = 0x1F1, 0x202, 0x248
_UNPACKERS = {b"\xfd7": "xz", b"\x02\x21": "lz4", b"\x28\xb5": "zstd"}


def fill_code_cache(directory, machine, image):
    """An agent in the guest finds the programs if its CACHE_DIRECTORY is this directory."""
    btf = _btf_in(_unpacked(image.read_bytes()))
    platform = Platform(btf, machine.name, (1 << machine.address_bits) - 1)
    # ARCH tells bcc which processor's C to read.
    variables = {"CACHE_DIRECTORY": str(directory), "ARCH": machine.name.replace("aarch", "arm")}
    with mock.patch.dict(os.environ, variables):
        for with_waits in (False, True):
            compile_programs(platform, BPF_HEADERS, with_waits)


def _unpacked(image):
    if not image.startswith(b"HdrS", _SETUP_MAGIC):
        return image  # arm64's is not packed
    offset, length = struct.unpack_from("<II", image, _PAYLOAD)
    start = 512 * (image[_SETUP_SECTORS] + 1) + offset
    # Its last four bytes are the unpacked size.
    payload = image[start : start + length - 4]
    return subprocess.check_output([_UNPACKERS[payload[:2]], "-dc"], input=payload)


def _btf_in(kernel):
    start = kernel.index(_BTF_START)
    header, _, _, names_at, names_size = struct.unpack_from("<5I", kernel, start + 4)
    return kernel[start : start + header + names_at + names_size]
