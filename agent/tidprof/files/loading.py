"""Opens a saved profile, whatever its name and whichever tool wrote it."""

import codecs
import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

from tidprof.errors import TidprofError
from tidprof.formats import unpacking
from tidprof.formats.folded import reader as folded_reader
from tidprof.formats.folded.reader import UTF16_MARKS, Hints
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.model import Profile
from tidprof.profile.text import printable

STDIN = "-"

# pprof's first entries have such bytes, and text has none.
_BINARY = re.compile(rb"[\x00-\x08]")
_SNIFFED_BYTES = 512
_PIECE_BYTES = 1 << 20
_SAVE_AS_PPROF = "tidprof reads pprof and folded stacks. Record with -o FILE.pb.gz."
_OTHER_FORMATS = {
    re.compile(
        rb"<(!doctype|html|\?xml|svg)", re.IGNORECASE
    ): f"it is a page or a picture. {_SAVE_AS_PPROF}",
    re.compile(rb'\[?\s*\{\s*"'): f"it is JSON. {_SAVE_AS_PPROF}",
    re.compile(rb"\x7fELF"): f"it is a program. {_SAVE_AS_PPROF}",
    re.compile(rb"PERFILE2"): "it is perf's own format. Fold the output of `perf script` first.",
    # The header words of gperftools' CPU profiles, and the first lines of the old text formats.
    re.compile(
        rb"\0{8}\x03\0{15}|\0{4}\x03\0{7}|(heap|goroutine|threadcreate) profile:"
        rb"|--- (contention|mutex|heapz|threadz)"
    ): "it is in a legacy pprof format. Convert it with "
    "`go tool pprof -proto -output NEW.pb.gz PROGRAM FILE`.",
}


def load_all(paths: Sequence[str], hints: Hints) -> list[Profile]:
    """For profiles to be merged or compared, which must have one mode."""
    profiles = [load(path, hints) for path in paths]
    for path, profile in zip(paths, profiles, strict=True):
        if profile.mode != profiles[0].mode:
            raise TidprofError(
                f"'{printable(paths[0])}' has mode {profiles[0].mode} and '{printable(path)}' has "
                f"mode {profile.mode}, so they measure different things. Use profiles of one mode."
            )
    return profiles


def load(path: str, hints: Hints) -> Profile:
    """Raises `TidprofError` with the file's name, the place in it and the cause."""
    try:
        return _parse(unpacking.unpack(_read(path)), hints)
    except TidprofError as error:
        shown = "stdin" if path == STDIN else f"'{printable(path)}'"
        raise TidprofError(f"cannot read {shown}: {error}") from None


def _read(path: str) -> bytes:
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            # In pieces, since one read would first reserve all that it may return.
            pieces = iter(partial(file.read, _PIECE_BYTES), b"")
            return b"".join(islice(pieces, unpacking.MAX_UNPACKED_BYTES // _PIECE_BYTES + 1))
    except OSError as error:
        raise TidprofError(f"{error.strerror}. Name a profile that you may read.") from None


def _parse(data: bytes, hints: Hints) -> Profile:
    start = data[:_SNIFFED_BYTES]
    for pattern, explanation in _OTHER_FORMATS.items():
        if pattern.match(start.removeprefix(codecs.BOM_UTF8).lstrip()):
            raise TidprofError(explanation)
    if _BINARY.search(start) and not start.startswith(UTF16_MARKS):
        return pprof_reader.parse_unpacked(data, hints.rate)
    return folded_reader.parse(data, hints)
