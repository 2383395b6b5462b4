"""Finds in a command line the one word that tells a process from its namesakes.

A command line can hold secrets. So only programs whose syntax is known are looked at, only the
script, main class or source file is taken, and only if it looks like one.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tidprof.process.guarded import read_memory_file
from tidprof.profile.text import printable

_MAX_LENGTH = 120
# An exec sets the command line about this long after it has set the executable, at the latest.
_EXEC_SECONDS = 0.002
# No URL, assignment or piece of code is like this.
_PLAIN_PATH = re.compile(r"[\w ./@+~-]+")
_DOTTED_NAME = re.compile(r"[\w$]+([./][\w$]+)*")
_SCRIPT = re.compile(r".*(/[^/]+|\.(py[cz]?|[cm]?[jt]sx?|rb|pl|php|phar|(ba)?sh))")
_SOURCE = re.compile(r".*\.(c|cc|cp|cpp|cxx|c\+\+|C|m|mm|i|ii|cu|[fF](\d\d)?|adb|d|rs)")

# Options whose value is the next word.
_PYTHON_OPTIONS = re.compile(r"-[A-Za-z]*[WX]|--check-hash-based-pycs")
_SCRIPT_OPTIONS = re.compile(
    r"-[rCIodO]|[-+][a-z]+o|--(require|import|(experimental-)?loader|conditions|env-file|title)"
)
_JAVA_OPTIONS = re.compile(
    r"-(cp|classpath|p)|--((class|module|upgrade-module)-path|(add|limit)-modules|patch-module"
    r"|add-(reads|exports|opens)|enable-native-access|source)"
)
_COMPILER_OPTIONS = re.compile(
    r"-(o|D|U|I|M[DFQT]|MMD|include|imacros|dumpbase(-ext)?|auxbase(-strip)?|main-file-name)"
)
# After these comes code, and then the arguments of that code.
_PYTHON_CODE = re.compile(r"-[bBdEiIOPqsSuvx]*c.*", re.DOTALL)
_SCRIPT_CODE = re.compile(r"-[a-zA-Z]*[ceEp]|-s|--(eval|print)(=.*)?|-", re.DOTALL)
_PYTHON_MODULE = re.compile(r"-[bBdEiIOPqsSuvx]*m(.*)")


def read_subject(pid: int, executable: str) -> str:
    """Empty if there is none."""
    if _finder_for(executable) is None:
        return ""
    if not (text := read_memory_file(pid, "cmdline")):
        time.sleep(_EXEC_SECONDS)
        text = read_memory_file(pid, "cmdline")
    return subject_of(executable, list(map(printable, text.split(b"\0")[:-1])))


def subject_of(executable: str, command: Sequence[str]) -> str:
    find = _finder_for(executable)
    subject = find(iter(command[1:])) if find else ""
    return subject if len(subject) <= _MAX_LENGTH else ""


def _python_subject(words: Iterator[str]) -> str:
    for word in words:
        if module := _PYTHON_MODULE.fullmatch(word):
            return _if_like(_DOTTED_NAME, module[1] or next(words, ""))
        if _PYTHON_CODE.fullmatch(word) or word == "-":
            break
        if not word.startswith("-"):
            return _script_name(word)
        if _PYTHON_OPTIONS.fullmatch(word):
            next(words, "")
    return ""


def _script_subject(
    words: Iterator[str], verbs: Sequence[str] = (), code_option: str | None = None
) -> str:
    for word in words:
        if _SCRIPT_CODE.fullmatch(word) or word == code_option:
            break
        if _SCRIPT_OPTIONS.fullmatch(word):
            next(words, "")
        elif not word.startswith("-") and word not in verbs:
            return _script_name(word)
    return ""


def _java_subject(words: Iterator[str]) -> str:
    for word in words:
        if _JAVA_OPTIONS.fullmatch(word):
            next(words, "")
        elif word.startswith("@"):
            break  # the main class may be in that file, and what follows would be its arguments
        elif word.startswith("--module="):
            return _if_like(_DOTTED_NAME, word.partition("=")[2])
        elif word.endswith((".jar", ".war", ".java")) and not word.startswith("-"):
            return _last_parts(word, 1)
        elif not word.startswith("-"):
            return _if_like(_DOTTED_NAME, word)
    return ""


def _source_subject(words: Iterator[str]) -> str:
    for word in words:
        if _COMPILER_OPTIONS.fullmatch(word):
            next(words, "")
        elif word == "--crate-name":
            return _if_like(_DOTTED_NAME, next(words, ""))
        elif _SOURCE.fullmatch(word) and not word.startswith("-"):
            # With its directory, since a project has many files called main.c.
            return _last_parts(word, 2)
    return ""


def _script_name(word: str) -> str:
    return _last_parts(word, 1) if _SCRIPT.fullmatch(word) else ""


def _last_parts(path: str, count: int) -> str:
    parts = [part for part in _if_like(_PLAIN_PATH, path).split("/") if part.strip(".")]
    return "/".join(parts[-count:])


def _if_like(form: re.Pattern[str], word: str) -> str:
    return word if form.fullmatch(word) else ""


_Finder = Callable[[Iterator[str]], str]
# By the executable's name, which may have a target before it and a version after it.
_FINDERS: dict[str, _Finder] = {
    r"python|pypy": _python_subject,
    r"node|nodejs|ruby|perl|bash|dash|sh|zsh": _script_subject,
    r"php": partial(_script_subject, code_option="-r"),
    r"deno|bun": partial(_script_subject, verbs=("run",)),
    r"java": _java_subject,
    r"cc1|cc1plus|cc1obj|f951|gnat1|d21|(.*-)?(gcc|g\+\+|clang)|rustc": _source_subject,
}


def _finder_for(executable: str) -> _Finder | None:
    for names, finder in _FINDERS.items():
        if re.fullmatch(rf"({names})(-?\d[\d.]*t?)?", executable):
            return finder
    return None
