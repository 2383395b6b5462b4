"""The one rule by which globs choose containers, live or in a saved profile."""

import fnmatch
import re
from collections.abc import Iterable
from typing import NamedTuple

from tidprof.errors import UsageError
from tidprof.profile.model import ContainerName
from tidprof.profile.text import printable

# As much of an id as `docker ps` shows, or more.
_ID = re.compile(r"[0-9a-f]{12,64}")
_MAX_LISTED = 12


class ContainerChoice(NamedTuple):
    """A container is chosen if it matches one glob of each kind that is given."""

    namespace: tuple[str, ...] = ()
    # Each may start with a glob for its namespace, and a slash.
    pod: tuple[str, ...] = ()
    container: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(self)

    def accepts(self, name: ContainerName, container_id: str = "") -> bool:
        """With no globs at all it accepts anything, in a container or not."""
        tests = (
            [_matches(glob, name.namespace) for glob in self.namespace],
            [_matches_pod(glob, name) for glob in self.pod],
            [
                _matches(glob, name.container) or _is_id(glob, container_id)
                for glob in self.container
            ],
        )
        return all(any(results) for results in tests if results)


ANY_CONTAINER = ContainerChoice()


def checked_pod_glob(glob: str) -> str:
    if not re.fullmatch(r"([^/\s]+/)?[^/\s]+", glob):
        raise UsageError(
            f"'{printable(glob)}' is no pod's name. Give NAME or NAMESPACE/NAME, like 'shop/web-*'."
        )
    return glob


def checked_container_glob(glob: str) -> str:
    if not re.fullmatch(r"[^/\s]+", glob):
        raise UsageError(
            f"'{printable(glob)}' is no container's name. Give its name or id alone, like 'web-*'; "
            "its pod is chosen apart."
        )
    return glob


def listed(names: Iterable[ContainerName]) -> str:
    texts = sorted({f"'{name}'" for name in names if any(name)})
    more = f" and {len(texts) - _MAX_LISTED:,} more" if texts[_MAX_LISTED:] else ""
    return ", ".join(texts[:_MAX_LISTED]) + more


def _matches(glob: str, text: str) -> bool:
    return bool(text) and fnmatch.fnmatchcase(text, printable(glob).replace("[", "[[]"))


def _matches_pod(glob: str, name: ContainerName) -> bool:
    namespace, _, pod = glob.rpartition("/")
    return _matches(pod, name.pod) and (not namespace or _matches(namespace, name.namespace))


def _is_id(text: str, container_id: str) -> bool:
    return container_id.startswith(text) and bool(_ID.fullmatch(text))
