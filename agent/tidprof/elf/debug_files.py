"""Finds the symbols that were stripped from a file: in a separate file, or in MiniDebugInfo."""

import posixpath
import zlib
from collections.abc import Callable, Iterator

from tidprof.elf.byte_reader import ByteReader, BytesReader, read_chunks
from tidprof.elf.compression import unpack_xz
from tidprof.elf.file import MAX_BUILD_ID_BYTES, SHT_NOBITS, SHT_SYMTAB, ElfError, ElfFile
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# Without a build id the whole debug file is read to check it, at about 1 GB a second.
MAX_CHECKSUMMED_BYTES = 1 << 30
# MiniDebugInfo holds function symbols only, and stays in memory. A browser's is about 30 MB.
MAX_MINIDEBUGINFO_BYTES = 64 << 20

_DEBUG_ROOT = b"/usr/lib/debug"
_USEFUL = ("debug_frame", "debug_info")


def find_debug_file(
    elf: ElfFile, path: bytes, open_file: Callable[[bytes], ByteReader | None], findings: Findings
) -> ElfFile | None:
    """Return the separate debug file, if one is installed that belongs to this very build."""
    link_name, checksum = _debug_link(elf)
    for place in _places(elf.build_id, path, link_name):
        source = open_file(place) if place != path else None
        if source is None:
            continue
        debug = _parse(source)
        if debug is None or not _belongs_to(elf, debug, checksum):
            findings.problem(
                "wrong_debug_file",
                f"{printable(place)} was not used: it does not match {printable(path)}. "
                "Install the debug symbols of the same build.",
            )
        elif any(s.type == SHT_SYMTAB or s.name.endswith(_USEFUL) for s in debug.sections):
            return debug
    return None


def has_dwarf(elf: ElfFile) -> bool:
    return any(s.name.endswith("debug_info") and s.type != SHT_NOBITS for s in elf.sections)


def supplement_link(debug: ElfFile) -> tuple[bytes, str]:
    """The path and build id of the file to which dwz moved what several debug files share."""
    section = debug.section(".gnu_debugaltlink")
    path, _, build_id = (debug.section_data(section) if section else b"").partition(b"\0")
    return path, build_id[:MAX_BUILD_ID_BYTES].hex()


def find_supplement(
    debug: ElfFile, path: bytes, open_file: Callable[[bytes], ByteReader | None]
) -> ElfFile | None:
    link, build_id = supplement_link(debug)
    places = [*_places(build_id, path, b""), posixpath.join(posixpath.dirname(path), link)]
    # A relative link starts at the debug file's real place, and packages put its end here.
    places.append(_DEBUG_ROOT + b"/.dwz/" + link.rpartition(b".dwz/")[2])
    found = (_parse(source) for source in map(open_file, places) if source is not None)
    return next((elf for elf in found if elf and elf.build_id == build_id), None)


def find_minidebuginfo(elf: ElfFile, findings: Findings) -> ElfFile | None:
    section = elf.section(".gnu_debugdata")
    if section is None:
        return None
    inner = _parse(BytesReader(unpack_xz(elf.section_data(section), MAX_MINIDEBUGINFO_BYTES)))
    if inner is None:
        findings.problem("bad_minidebuginfo")
    return inner


def _debug_link(elf: ElfFile) -> tuple[bytes, int | None]:
    section = elf.section(".gnu_debuglink")
    data = elf.section_data(section) if section else b""
    name = data.partition(b"\0")[0]
    checksum = data[len(name) + 4 & -4 :][:4]
    if len(checksum) < 4 or b"/" in name:
        return b"", None
    return name, int.from_bytes(checksum, "little")


def _places(build_id: str, path: bytes, link_name: bytes) -> Iterator[bytes]:
    if build_id:
        yield _DEBUG_ROOT + f"/.build-id/{build_id[:2]}/{build_id[2:]}.debug".encode()
    if link_name and path.startswith(b"/"):
        directory = posixpath.dirname(path)
        yield posixpath.join(directory, link_name)
        yield posixpath.join(directory, b".debug", link_name)
        yield posixpath.join(_DEBUG_ROOT + directory, link_name)


def _belongs_to(elf: ElfFile, debug: ElfFile, checksum: int | None) -> bool:
    if elf.build_id and debug.build_id:
        return elf.build_id == debug.build_id
    size = debug.source.size
    if checksum is None or size > MAX_CHECKSUMMED_BYTES:
        return False
    actual = 0
    for chunk in read_chunks(debug.source, 0, size):
        actual = zlib.crc32(chunk, actual)
    return actual == checksum


def _parse(source: ByteReader) -> ElfFile | None:
    try:
        return ElfFile(source)
    except ElfError:
        return None
