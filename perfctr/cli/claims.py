"""Keeps ranks that were given one file name from overwriting each other's results."""

import contextlib
import fcntl
import os
from pathlib import Path

from perfctr.model.errors import CannotMeasure


def _version(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_mtime_ns
    return None


class Claim:
    """Made before the run. A file that changes after that is another process's."""

    def __init__(self, path: Path) -> None:
        self.path, self._version = path, _version(path)

    @property
    def spare(self) -> Path:
        """Where to write. A link, a pipe or a device is written in place."""
        if os.path.islink(self.path) or (self._version and not os.path.isfile(self.path)):
            return self.path
        return self.path.with_stem(f"{self.path.stem}.{os.uname().nodename}-{os.getpid()}")

    def settle(self) -> bool:
        """Gives the spare file the name that was asked for, if nobody has taken it."""
        try:
            with contextlib.ExitStack() as stack:
                with contextlib.suppress(OSError):  # some parallel file systems have no locks
                    stack.callback(os.close, folder := os.open(self.path.parent, os.O_RDONLY))
                    fcntl.flock(folder, fcntl.LOCK_EX)
                if self.spare != self.path and _version(self.path) != self._version:
                    return False
                self.spare.replace(self.path)
                self._version = _version(self.path)
        except OSError as error:
            raise CannotMeasure(f"cannot rename {self.spare}: {error.strerror}.") from error
        return True
