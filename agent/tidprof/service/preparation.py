"""A config that has been checked against the host, and is ready to be put in force."""

import dataclasses
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.kernel.loading import requirements
from tidprof.kernel.selection import check_limits
from tidprof.kernel.timers import check_cpus
from tidprof.service.config.settings import Config, ConfigOrigin
from tidprof.service.http.access import Access, load_access
from tidprof.targets.target import Target


class Setup(NamedTuple):
    """A config with its targets resolved and its token and certificate loaded."""

    config: Config
    targets: dict[str, Target]
    access: Access

    @property
    def wants_waits(self) -> bool:
        return any(target.wants_waits for target in self.targets.values())


def prepare(origin: ConfigOrigin, earlier: Setup | None = None, dry_run: bool = False) -> Setup:
    """Raises TidprofError. A dry run creates no token."""
    config = origin.read()
    if earlier is None:
        requirements.check_rate(config.frequency)
        check_cpus(config.cpus)
    targets = {}
    for name, settings in config.targets.items():
        try:
            target = settings.selectors.resolve(name, earlier and earlier.targets.get(name))
        except TidprofError as error:
            if name == "default" and origin.selectors is not None:
                raise
            raise TidprofError(f"{origin.path}: targets.{name}: {error}") from None
        targets[name] = dataclasses.replace(target, mode="wall" if settings.waits else "cpu")
    check_limits(targets.values())
    return Setup(config, targets, load_access(config, create_token=not dry_run))


def needing_restart(running: Config, wanted: Config) -> list[str]:
    """The keys whose change a reload cannot follow."""
    differs = {
        "listen": running.listen != wanted.listen,
        "frequency": running.frequency != wanted.frequency,
        "cpus": running.cpus != wanted.cpus,
        "runtimes": running.runtimes != wanted.runtimes,
        "history.directory": running.history.directory != wanted.history.directory,
    }
    return [key for key in differs if differs[key]]
