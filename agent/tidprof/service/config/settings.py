"""The service's settings, and how the config file spells them."""

import dataclasses
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tidprof.errors import TidprofError, UsageError
from tidprof.profile.model import ContainerName
from tidprof.profile.text import printable
from tidprof.service.config.address import DEFAULT_ADDRESS, Address, parse_address
from tidprof.service.config.quantities import SECOND, parse_cpu_share, parse_duration, parse_size
from tidprof.service.config.toml_table import TomlTable
from tidprof.targets import cgroups
from tidprof.targets.container_choice import checked_container_glob, checked_pod_glob
from tidprof.targets.cpus import parse_cpus
from tidprof.targets.selectors import Selectors

# Each has one bit of a sample's mask.
MAX_TARGETS = 64
# Names are directories of the history, and all of them, nested, must fit in one path.
TARGET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,47}")
# Prometheus's own labels and those of the metrics.
_RESERVED_LABELS = (
    *("job", "instance", "le", "quantile"),
    *("target", "process", "thread", "function", "module", "kind", "outcome"),
)
_MAX_FILE_SIZE = 1 << 20
# Finer chunks would be mostly overhead, and coarser ones are held in memory for too long.
_MIN_RESOLUTION, _MAX_RESOLUTION = SECOND, 600 * SECOND
# Room for a few chunks. A smaller number is one whose unit was forgotten.
_MIN_HISTORY_SIZE = 64_000

KEYS = {
    "": (
        "listen",
        "frequency",
        "cpus",
        "cpu_budget",
        "runtimes",
        "allowed_hosts",
        "history",
        "auth",
        "tls",
        "metrics",
        "targets",
    ),
    "history": ("directory", "retention", "max_size", "resolution"),
    "auth": ("token_file", "protect_metrics", "public"),
    "tls": ("certificate_file", "key_file"),
    "metrics": (
        *("max_processes", "max_threads", "max_functions", "expire_after"),
        *("fold_numbers", "thread_names"),
    ),
    "targets.NAME": (*(each.name for each in dataclasses.fields(Selectors)), "waits", "labels"),
}
_CHECKS: dict[str, Callable[[str], object]] = {
    "unit": cgroups.unit_directory,
    "cgroup": cgroups.path_in_tree,
    "container": checked_container_glob,
    "pod": checked_pod_glob,
}
_HOMES = {
    key: f"under [{section}]" if section else "at the top, before the first [table]"
    for section, keys in KEYS.items()
    for key in keys
}


@dataclass(frozen=True, slots=True)
class TargetSettings:
    """One `[targets.NAME]` table."""

    selectors: Selectors
    labels: dict[str, str] = field(default_factory=dict)
    waits: bool = False


@dataclass(frozen=True, slots=True)
class HistorySettings:
    """The `[history]` table."""

    # Empty for a history in memory.
    directory: str = ""
    retention_ns: int = 15 * 60 * SECOND
    max_size: int = 32 << 20
    resolution_ns: int = 10 * SECOND


@dataclass(frozen=True, slots=True)
class MetricSettings:
    """The `[metrics]` table."""

    # For each target. Together they come to at most about 550 series.
    max_processes: int = 20
    max_threads: int = 100
    max_functions: int = 100
    expire_after_ns: int = 15 * 60 * SECOND
    fold_numbers: bool = True
    # Globs, each with the name that matching threads go by. The first match counts.
    thread_names: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Config:
    """All of the service's settings, with defaults filled in."""

    listen: Address
    frequency: int
    # None for all.
    cpus: frozenset[int] | None
    # The share of one core that the agent may use, or 0 for no limit.
    cpu_budget: float
    runtimes: bool
    allowed_hosts: tuple[str, ...]
    token_file: str
    protect_metrics: bool
    is_public: bool
    certificate_file: str
    key_file: str
    history: HistorySettings
    metrics: MetricSettings
    targets: dict[str, TargetSettings]


@dataclass(frozen=True, slots=True)
class ConfigOrigin:
    """The config file, and the command line, which overrides it."""

    path: str | None
    selectors: Selectors | None
    listen: Address | None
    frequency: int | None
    default_frequency: int
    waits: bool = False
    runtimes: bool = True
    cpus: frozenset[int] | None = None

    def read(self) -> Config:
        data = b"" if self.path is None else _read_file(self.path)
        config = parse_config(data, self.path or "", self.default_frequency)
        targets = dict(config.targets)
        if self.selectors is not None:
            if "default" in targets or len(targets) == MAX_TARGETS:
                raise UsageError(
                    f"{self.path} leaves no room for the command line's target, which is named "
                    "'default'. Move that target into the file."
                )
            targets["default"] = TargetSettings(self.selectors, waits=self.waits)
        if not targets:
            raise TidprofError(
                f'{self.path}: there is no target. Add one, like [targets.web] with unit = "nginx".'
            )
        return dataclasses.replace(
            config,
            listen=self.listen or config.listen,
            frequency=self.frequency or config.frequency,
            cpus=self.cpus or config.cpus,
            runtimes=self.runtimes and config.runtimes,
            targets=targets,
        )


def parse_config(data: bytes, path: str, default_frequency: int) -> Config:
    """Paths in the file are relative to its own directory."""
    top = TomlTable.parse(data, printable(path))
    top.allow(KEYS[""], _HOMES)
    history, auth, tls, metrics = sections = [
        top.table(name) for name in ("history", "auth", "tls", "metrics")
    ]
    for name, section in zip(("history", "auth", "tls", "metrics"), sections, strict=True):
        section.allow(KEYS[name], _HOMES)

    def beside_file(name: str) -> str:
        return name and os.path.abspath(os.path.join(os.path.dirname(path), name))

    listen = top.parsed("listen", parse_address, DEFAULT_ADDRESS)
    config = Config(
        listen=listen._replace(path=beside_file(listen.path)),
        frequency=top.number("frequency", default_frequency),
        cpus=top.parsed("cpus", parse_cpus, None),
        cpu_budget=top.parsed("cpu_budget", parse_cpu_share, 0.0),
        runtimes=top.flag("runtimes", True),
        allowed_hosts=top.texts("allowed_hosts"),
        token_file=beside_file(auth.text("token_file")),
        protect_metrics=auth.flag("protect_metrics", False),
        is_public=auth.flag("public", False),
        certificate_file=beside_file(tls.text("certificate_file")),
        key_file=beside_file(tls.text("key_file")),
        history=_history(history, beside_file(history.text("directory"))),
        metrics=_metrics(metrics),
        targets=_targets(top),
    )
    if config.protect_metrics and not config.token_file:
        auth.refuse("protect_metrics", "this needs a token. Add token_file.")
    if config.is_public and config.token_file:
        auth.refuse("public", "this serves stacks without a token. Remove it, or token_file.")
    if bool(config.certificate_file) != bool(config.key_file):
        top.refuse("tls", "give both certificate_file and key_file. They may be the same file.")
    return config


def _read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_SIZE + 1)
    except OSError as error:
        raise TidprofError(
            f"cannot read {printable(path)}: {error.strerror}. Name a readable file with --config."
        ) from None
    if len(data) > _MAX_FILE_SIZE:
        raise TidprofError(f"{printable(path)} is too large for a config file. Name another.")
    return data


def _history(table: TomlTable, directory: str) -> HistorySettings:
    # systemd separates several directories with colons.
    directory = directory or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    default = (
        HistorySettings(directory, 86400 * SECOND, 1 << 30) if directory else HistorySettings()
    )
    settings = HistorySettings(
        directory,
        table.parsed("retention", parse_duration, default.retention_ns),
        table.parsed("max_size", parse_size, default.max_size),
        table.parsed("resolution", parse_duration, default.resolution_ns),
    )
    if not _MIN_RESOLUTION <= settings.resolution_ns <= _MAX_RESOLUTION:
        table.refuse("resolution", 'give a duration from "1s" to "10m".')
    if settings.max_size < _MIN_HISTORY_SIZE:
        table.refuse("max_size", 'this would hold next to nothing. Give a size like "500MB".')
    return settings


def _metrics(table: TomlTable) -> MetricSettings:
    default, rules = MetricSettings(), table.table("thread_names")
    return MetricSettings(
        table.number("max_processes", default.max_processes),
        table.number("max_threads", default.max_threads),
        table.number("max_functions", default.max_functions),
        table.parsed("expire_after", parse_duration, default.expire_after_ns),
        table.flag("fold_numbers", default.fold_numbers),
        tuple((glob, printable(rules.text(glob))) for glob in rules.names()),
    )


def _targets(top: TomlTable) -> dict[str, TargetSettings]:
    table = top.table("targets")
    if len(table.names()) > MAX_TARGETS:
        top.refuse("targets", f"the limit is {MAX_TARGETS} targets. Combine some.")
    return {name: _target(table, name) for name in table.names()}


def _target(targets: TomlTable, name: str) -> TargetSettings:
    if not TARGET_NAME.fullmatch(name):
        targets.refuse(name, "name a target with up to 48 letters, digits, '_', '.', '@' and '-'.")
    table = targets.table(name)
    table.allow(KEYS["targets.NAME"], _HOMES)
    selectors = Selectors(
        pid=table.numbers("pid"),
        tid=table.numbers("tid"),
        process=table.texts("process"),
        unit=table.texts("unit"),
        cgroup=table.texts("cgroup"),
        container=table.texts("container"),
        pod=table.texts("pod"),
        children=table.flag("children", False),
        thread=table.texts("thread"),
        exclude_thread=table.texts("exclude_thread"),
    )
    if not selectors.chooses_processes:
        targets.refuse(
            name, "this chooses no process. Add unit, process, container, pod, cgroup, pid or tid."
        )
    for key, check in _CHECKS.items():
        for text in table.texts(key):
            try:
                check(text)
            except TidprofError as error:
                table.refuse(key, str(error))
    labels = table.table("labels")
    for label in labels.names():
        if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", label):
            labels.refuse(label, "name a label with letters, digits and '_', a letter first.")
        is_of_containers = selectors.chooses_containers and label in ContainerName._fields
        if label in _RESERVED_LABELS or is_of_containers:
            labels.refuse(label, "tidprof or Prometheus sets this label. Choose another name.")
    values = {key: printable(labels.text(key)) for key in labels.names()}
    return TargetSettings(selectors, values, table.flag("waits", False))
