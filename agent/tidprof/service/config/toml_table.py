"""Typed reading of a TOML file, with errors that name the line and key."""

import codecs
import difflib
import json
import re
import tomllib
from collections.abc import Callable, Collection
from typing import Any, NoReturn, TypeVar

from tidprof.errors import TidprofError
from tidprof.profile.text import printable

Value = TypeVar("Value")

_KEY_PART = re.compile(r"""([\w-]+)|"([^"]*)"|'([^']*)'""")
_HEADER_OR_KEY = re.compile(r"\s*(?:\[+\s*(?P<header>[^\]]+)\]|(?P<key>[^=#\[]+)=)")
_MAX_QUOTED = 80


class TomlTable:
    """One table of the config file, whose values are checked as they are read."""

    def __init__(self, values: dict[str, Any], keys: tuple[str, ...], file: str, text: str) -> None:
        self._values, self._keys, self._file, self._text = values, keys, file, text

    @classmethod
    def parse(cls, data: bytes, file: str) -> "TomlTable":
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            text = re.sub(r"\r+\n?", "\n", data.decode("utf-16" if is_wide else "utf-8-sig"))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise TidprofError(f"{file}, line {line}: this is not UTF-8. Save it so.") from None
        try:
            return cls(tomllib.loads(text), (), file, text)
        except (ValueError, RecursionError) as error:
            raise TidprofError(_explain_syntax(str(error), file, text)) from None

    def names(self) -> list[str]:
        return list(self._values)

    def allow(self, known: Collection[str], elsewhere: dict[str, str] | None = None) -> None:
        """`elsewhere` says where the keys of other tables belong."""
        for key in self._values:
            if key in known:
                continue
            if elsewhere and key in elsewhere:
                self.refuse(key, f"this key belongs {elsewhere[key]}. Move it there.")
            near = difflib.get_close_matches(key.lower(), known, 1)
            fix = f"Did you mean '{near[0]}'?" if near else f"The keys are {', '.join(known)}."
            self.refuse(key, f"there is no such key. {fix}")

    def table(self, key: str) -> "TomlTable":
        values = self._values.get(key, {})
        if not isinstance(values, dict):
            self._expect(key, f"a table, like [{'.'.join((*self._keys, key))}]")
        return TomlTable(values, (*self._keys, key), self._file, self._text)

    def flag(self, key: str, default: bool) -> bool:
        value = self._values.get(key, default)
        if not isinstance(value, bool):
            self._expect(key, "true or false, without quotes")
        return value

    def number(self, key: str, default: int) -> int:
        value = self._values.get(key, default)
        if type(value) is not int or value <= 0:
            self._expect(key, "a whole number above 0, without quotes")
        return value

    def text(self, key: str) -> str:
        value = self._values.get(key, "")
        if key in self._values and not _is_text(value):
            self._expect(key, "some text in quotes")
        return str(value)

    def parsed(self, key: str, parse: Callable[[str], Value], default: Value) -> Value:
        """`parse` raises ValueError with the form that it expects."""
        try:
            return parse(str(self._values[key])) if key in self._values else default
        except ValueError as error:
            self._expect(key, str(error))

    def numbers(self, key: str) -> tuple[int, ...]:
        values = self._one_or_more(key)
        if not all(type(value) is int and value > 0 for value in values):
            self._expect(key, "a whole number above 0, or a list of them, without quotes")
        return values

    def texts(self, key: str) -> tuple[str, ...]:
        values = self._one_or_more(key)
        if not all(map(_is_text, values)):
            self._expect(key, "some text in quotes, or a list of such")
        return values

    def refuse(self, key: str, complaint: str) -> NoReturn:
        keys = (*self._keys, key)
        line = _find_line(self._text, keys)
        place = f"{self._file}, line {line}" if line else self._file
        raise TidprofError(f"{place}: {printable('.'.join(keys))}: {complaint}")

    def _one_or_more(self, key: str) -> tuple[Any, ...]:
        value = self._values.get(key, [])
        return tuple(value) if isinstance(value, list) else (value,)

    def _expect(self, key: str, form: str) -> NoReturn:
        found = json.dumps(self._values[key], default=str, ensure_ascii=False)[:_MAX_QUOTED]
        self.refuse(key, f"expected {form}, and found {printable(found)}.")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _find_line(text: str, wanted: tuple[str, ...]) -> int:
    """The first line that sets the key, or else the nearest table around it. 0 if there is none."""
    table: tuple[str, ...] = ()
    best, best_length = 0, 0
    for number, line in enumerate(text.split("\n"), 1):
        if match := _HEADER_OR_KEY.match(line):
            keys = tuple(map("".join, _KEY_PART.findall(match["header"] or match["key"])))
            if match["header"]:
                table = keys
            else:
                keys = table + keys
            keys = keys[: len(wanted)]
            if keys == wanted[: len(keys)] and len(keys) > best_length:
                best, best_length = number, len(keys)
    return best


def _explain_syntax(message: str, file: str, text: str) -> str:
    cause, _, where = message.partition(" (at ")
    lines = text.split("\n")
    match = re.match(r"line (\d+)", where)
    number = int(match[1]) if match else len(text.rstrip().split("\n"))
    line = lines[number - 1].strip(" \t")
    if odd := re.search("[\u2018\u2019\u201c\u201d\u00a0\u200b\ufeff]", line):
        fix = f"It holds U+{ord(odd[0]):04X}; retype it with plain quotes and spaces."
    elif "\\" in line:
        fix = "Put text that holds a backslash in 'single quotes'."
    elif cause.startswith("Cannot"):
        fix = 'Give each key and table once; several values make a list, like ["a", "b"].'
    else:
        fix = 'The form is key = "text", key = 123 or key = true.'
    quoted = printable(line[:_MAX_QUOTED])
    return f"{file}, line {number}: this is not valid TOML ({cause}): {quoted}\n{fix}"
