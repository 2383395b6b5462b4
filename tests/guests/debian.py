"""Unpacks Debian packages of any architecture into cached trees, without running any of them."""

import contextlib
import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.live.tools import CACHE

GUESTS = CACHE / "guests"
_IN_EVERY_GUEST = ("?essential", "libc6-dbg", "procps", "python3", "systemd-sysv")
_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_MODULES = ("fuse", "inet_diag", "overlay", "tcp_diag", "veth")
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def root_tree(architecture, extra_packages, release=None):
    """A root file system. By default it is of the release that this machine's apt sources name."""
    packages = [*_IN_EVERY_GUEST, *extra_packages]

    def fill(tree, scratch):
        # Of the ways to satisfy the essential packages, these need no script to run.
        choices = ["mawk"] if release else ["usr-is-merged", "mawk"]
        archives = _Apt(architecture, scratch, release).download_with_dependencies(
            [*choices, *packages]
        )
        _unpack(archives, tree)
        _register(archives, tree)
        _configure(tree, architecture == "amd64")

    name = "+".join([f"{release or 'root'}-{architecture}", *extra_packages])
    return _cached(name, packages, fill)


def program_tree(architecture, release, *packages):
    """Packages of another release, with what they need to run in a chroot."""

    def fill(tree, scratch):
        _unpack(_Apt(architecture, scratch, release).download_with_dependencies(packages), tree)

    return _cached(f"{'+'.join(packages)}-{release}-{architecture}", [], fill)


def kernel_tree(architecture, metapackage, release=None):
    """Holds `vmlinuz`, and in `modules` those that a test may ask for."""

    def fill(tree, scratch):
        archive = _Apt(architecture, scratch, release).download_dependency(metapackage)
        _unpack([archive], scratch / "all")
        next(scratch.glob("all/boot/vmlinuz-*")).rename(tree / "vmlinuz")
        (tree / "modules").mkdir()
        for name in _MODULES:
            for module in scratch.glob(f"all/usr/lib/modules/**/{name}.ko*"):
                module.rename(tree / "modules" / module.name)

    return _cached(f"{metapackage}-{release or 'root'}", [], fill)


@contextlib.contextmanager
def exclusively(name):
    """Guests are prepared side by side, and share what they are made of."""
    GUESTS.mkdir(parents=True, exist_ok=True)
    with open(GUESTS / f"lock.{name}", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _cached(name, inputs, fill):
    recipe = Path(__file__).read_text() + Path("/etc/debian_version").read_text() + repr(inputs)
    tree = GUESTS / f"{name}.{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with exclusively(name):
        if not tree.exists():
            for outdated in GUESTS.glob(f"{name}.*"):
                shutil.rmtree(outdated)
            with tempfile.TemporaryDirectory(dir=GUESTS) as scratch:
                unfinished = Path(scratch, "tree")
                unfinished.mkdir()
                fill(unfinished, Path(scratch))
                unfinished.rename(tree)
    return tree


class _Apt:
    """apt with this machine's sources and a state of its own, in which nothing is installed."""

    def __init__(self, architecture, scratch, release=None):
        self.archives = scratch / "cache/archives"
        for directory in (self.archives, scratch / "state/lists"):
            (directory / "partial").mkdir(parents=True)
        (scratch / "status").touch()
        scratch.chmod(0o755)
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "Acquire::Languages": "none",
            "Dir::Cache": scratch / "cache",
            "Dir::State": scratch / "state",
            "Dir::State::status": scratch / "status",
        }
        if release:
            mirror = _run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
            sources = scratch / "sources.list"
            sources.write_text(f"deb [signed-by={_KEYRING}] {mirror.split()[0]} {release} main\n")
            settings |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "-"}
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        # One unreachable source need not stop us; the download fails if it matters.
        subprocess.run(["apt-get", *self.options, "-qq", "update"], stdin=subprocess.DEVNULL)

    def download_with_dependencies(self, packages):
        flags = ("--yes", "--download-only", "--no-install-recommends")
        _run("apt-get", *self.options, "install", *flags, *packages)
        return sorted(self.archives.glob("*.deb"))

    def download_dependency(self, metapackage):
        described = _run("apt-cache", *self.options, "depends", metapackage)
        package = described.partition("Depends:")[2].split()[0]
        _run("apt-get", *self.options, "download", package, cwd=self.archives)
        return next(self.archives.glob("*.deb"))


def _unpack(archives, tree):
    for name in _MERGED_INTO_USR:
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    unwanted = [f"--exclude=./usr/share/{name}" for name in ("doc/*", "locale", "man")]
    for archive in archives:
        read = ["dpkg-deb", "--fsys-tarfile", archive]
        with subprocess.Popen(read, stdout=subprocess.PIPE) as files:
            _run("tar", "-xC", tree, "--keep-directory-symlink", *unwanted, stdin=files.stdout)
        assert files.returncode == 0, f"{archive} is damaged"


def _register(archives, tree):
    """Tell the guest's dpkg what is there, so that it really checks a package's dependencies."""
    database = tree / "var/lib/dpkg"
    for name in ("info", "updates"):
        (database / name).mkdir(parents=True, exist_ok=True)
    entries = [_run("dpkg-deb", "--field", archive).rstrip() for archive in archives]
    (database / "status").write_text(
        "".join(f"{entry}\nStatus: install ok installed\n\n" for entry in entries)
    )
    for archive in archives:
        (database / "info" / f"{archive.name.partition('_')[0]}.list").write_text("/.\n")


def _configure(tree, is_native):
    """The little that is needed of what the packages' own scripts would do."""
    for name in ("passwd", "group"):
        shutil.copy(tree / f"usr/share/base-passwd/{name}.master", tree / "etc" / name)
    shutil.rmtree(tree / "var/run", ignore_errors=True)
    if not (tree / "var/run").is_symlink():
        (tree / "var/run").symlink_to("../run")
    (tree / "etc/machine-id").write_text("1" * 32 + "\n")
    (tree / "etc/hosts").write_text("127.0.0.1 localhost\n")
    # Compiling these in the guest would be slow, and done again at each boot.
    libraries = [f"/{path.relative_to(tree)}" for path in tree.glob("usr/lib/python3*")]
    if is_native:
        _run("chroot", tree, "/usr/bin/python3", "-m", "compileall", "-qq", *libraries)
    else:
        in_tree = (f"{tree}{path}" for path in libraries)
        _run("/usr/bin/python3", "-m", "compileall", "-qq", "-s", tree, "-p", "/", *in_tree)


def _run(*command, stdin=subprocess.DEVNULL, **options):
    done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr}"
    return done.stdout
