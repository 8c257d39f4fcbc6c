"""Lets the processes that start inside a measure() block join its recording, and leave it again."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from perfctr import marker

BLOCK_VARIABLE = "PERFCTR_BLOCK"  # it names the variables that the block has set
OWNER_VARIABLE = "PERFCTR_BLOCK_PID"
OLD_SERVER = (
    "multiprocessing's fork server was running before the block, so its workers are not measured. "
    "Start them with spawn."
)


@contextmanager
def inherited(variables: dict[str, str]) -> Iterator[None]:
    """Another tool's variables are left alone."""
    own = {name: value for name, value in variables.items() if not os.environ.get(name)}
    own[OWNER_VARIABLE] = str(os.getpid())
    os.environ.update(own, **{BLOCK_VARIABLE: " ".join(own)})
    try:
        yield
    finally:
        _forget()


def _forget() -> None:
    for name in os.environ.pop(BLOCK_VARIABLE, "").split():
        os.environ.pop(name, None)


def leave() -> None:
    """For a worker that is about to measure by itself. Other processes are left as they are."""
    if BLOCK_VARIABLE not in os.environ or os.environ.get(OWNER_VARIABLE) == str(os.getpid()):
        return
    _forget()
    if library := marker._library:
        marker._use(None)
        library.perfctr_recording_end()


def warnings() -> list[str]:
    """As a block begins."""
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    return [OLD_SERVER] * bool(getattr(server, "_forkserver_pid", None))
