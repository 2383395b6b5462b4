"""Tells the system's own units from those of users and containers."""

import os
import re
from collections.abc import Collection

from tidprof.process import procfs
from tidprof.targets import cgroups

# The search path of the system manager, from systemd.unit(5).
_UNIT_DIRECTORIES = (
    *(b"/etc/systemd/system", b"/run/systemd/system", b"/run/systemd/transient"),
    *(b"/run/systemd/generator.early", b"/run/systemd/generator", b"/run/systemd/generator.late"),
    *(b"/usr/local/lib/systemd/system", b"/usr/lib/systemd/system", b"/lib/systemd/system"),
)


def units_of_the_system(units: Collection[bytes]) -> set[bytes]:
    """Those of these, named as their cgroups are, that the system has installed or is running."""
    found = set(filter(_is_installed, units))
    if len(found) < len(units):
        running = (cgroups.place_of(pid).system_units for pid in procfs.process_ids())
        found |= {unit for names in running for unit in names if unit in units}
    return found


def _is_installed(unit: bytes) -> bool:
    name = unit.removeprefix(b"_")
    template = re.sub(rb"@.*(\.\w+)$", rb"@\1", name)
    # In a container that shares the host's PIDs, process 1 leads to the host's files.
    root = b"/proc/1/root" if os.access("/proc/1/root", os.X_OK) else b""
    paths = (root + place + b"/" + each for place in _UNIT_DIRECTORIES for each in (name, template))
    return any(map(os.path.lexists, paths))
