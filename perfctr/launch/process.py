"""Runs the program as a shell would: its descriptors, signals and exit status pass through."""

import contextlib
import errno
import os
import shutil
import signal
import time
from collections.abc import Iterator, Mapping, Sequence

from perfctr.groups.library import group_files
from perfctr.model.errors import CannotStart

FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
AWAITED = FORWARDED | {signal.SIGCHLD}
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
SI_KERNEL = 0x80
TICK = 0.1


def check_program(name: str) -> None:
    if shutil.which(name):
        return
    if os.sep in name and os.path.isdir(name):
        raise CannotStart(f"cannot run {name}: it is a folder.", 126)
    if os.sep in name and os.path.exists(name):
        raise CannotStart(
            f"cannot run {name}: it is not executable. "
            "Use chmod +x, or put its interpreter before it.",
            126,
        )
    where = "there is no such file" if os.sep in name else "it is not on PATH"
    local = os.sep not in name and os.path.isfile(name)
    hint = f" For the file in this folder, write ./{name}." if local else ""
    if name in group_files():
        hint = f" To add that group, put only a comma before it, as in -g TIME,{name}."
    raise CannotStart(f"program {name} not found: {where}.{hint}", 127)


def inherited_environment() -> dict[str, str]:
    """Under the C locale Python sets LC_CTYPE for itself, which the program must not get."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as original:
        if b"\0LC_CTYPE=" not in b"\0" + original.read():
            environment.pop("LC_CTYPE", None)
    return environment


@contextlib.contextmanager
def signals_held() -> Iterator[set[int]]:
    """Blocks the signals that `run` waits for, and yields the mask that the program should get.

    Enter it before any thread starts, so that no thread takes one of them instead.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    try:
        yield set(before)
    finally:
        while signal.sigtimedwait(AWAITED, 0):  # meant for a program that has ended
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Process:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        mask: set[int],
        redirects: Mapping[int, int],
    ) -> None:
        self.interrupted = False
        self.seconds = 0.0  # that it ran for
        self._began = time.monotonic()
        try:
            self.pid = os.posix_spawnp(
                command[0],
                list(command),
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in redirects.items()],
                setsigmask=mask,
                setsigdef=IGNORED_BY_PYTHON,
            )
        except OSError as error:
            hints = {
                errno.ENOEXEC: " If it is a script, give it a #! line.",
                errno.ENOENT: " The interpreter that it names is missing.",
            }
            raise CannotStart(
                f"cannot run {command[0]}: {error.strerror}.{hints.get(error.errno or 0, '')}",
                127 if error.errno == errno.ENOENT else 126,
            ) from error

    def wait(self, timeout: float | None = None) -> int:
        """The exit status, or minus the signal that killed it. After `timeout`, that is SIGKILL."""
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.seconds = time.monotonic() - self._began
            if pid:
                return os.waitstatus_to_exitcode(status)
            received = signal.sigtimedwait(AWAITED, TICK)
            if received and received.si_signo in FORWARDED:
                self.interrupted |= received.si_signo in (signal.SIGINT, signal.SIGTERM)
                # A terminal signals the whole foreground group, so the program has that one.
                if received.si_code != SI_KERNEL or received.si_signo == signal.SIGHUP:
                    os.kill(self.pid, received.si_signo)
            if timeout is not None and self.seconds > timeout:
                os.kill(self.pid, signal.SIGKILL)
