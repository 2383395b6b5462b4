"""Starts a command so that it is sampled from its first instruction."""

import os
import pwd
import signal
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from tidprof.errors import TidprofError
from tidprof.profile.text import printable


class User(NamedTuple):
    """The ids that a launched command runs under."""

    uid: int
    gid: int


def sudo_caller() -> User | None:
    """The user on whose behalf this runs as root."""
    try:
        user = User(int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))
    except (KeyError, ValueError):
        return None
    return user if os.geteuid() == 0 and user.uid != 0 else None


class Launch:
    """A forked child that waits for `release` before it calls exec, and dies if none comes.

    Make it before any thread is started, and before limits or the environment are changed.
    """

    def __init__(self, command: Sequence[str], stdout_to_stderr: bool) -> None:
        self._command = command
        gate, self._gate = os.pipe()
        self._failure, failure = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            os.close(self._gate)
            if stdout_to_stderr:
                os.dup2(2, 1)
            _become(command, gate, failure)
        os.close(gate)
        os.close(failure)

    def release(self) -> None:
        os.write(self._gate, b"go")
        os.close(self._gate)
        with open(self._failure, "rb") as failure:
            reason = failure.read().decode()
        if reason:
            os.waitpid(self.pid, 0)
            raise TidprofError(
                f"cannot run '{printable(self._command[0])}': {reason}. "
                "Check its name and permissions; sudo has its own PATH, so a full path may help."
            )

    def exit_status(self) -> int | None:
        """As a shell would report it. None while the command is still running."""
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if not pid:
            return None
        code = os.waitstatus_to_exitcode(status)
        return code if code >= 0 else 128 - code


def _become(command: Sequence[str], gate: int, failure: int) -> NoReturn:
    try:
        if os.read(gate, 2):
            environment = dict(os.environ)
            if (user := sudo_caller()) is not None:
                environment.update(_change_user(user))
            # Python ignores these, and a command would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            os.execvpe(command[0], list(command), environment)
    except OSError as error:
        os.write(failure, str(error.strerror).encode())
    finally:
        os._exit(1)


def _change_user(user: User) -> dict[str, str]:
    """Returns the variables that sudo had changed to root's."""
    try:
        entry = pwd.getpwuid(user.uid)
    except KeyError:
        os.setgroups([])
        variables = {}
    else:
        os.initgroups(entry.pw_name, user.gid)
        variables = {"HOME": entry.pw_dir, "USER": entry.pw_name, "LOGNAME": entry.pw_name}
    os.setgid(user.gid)
    os.setuid(user.uid)
    return variables
