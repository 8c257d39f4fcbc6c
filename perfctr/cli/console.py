"""perfctr's own output. Results go to stdout, and everything else to stderr."""

import contextlib
import os
import sys

from perfctr.model.errors import CannotMeasure
from perfctr.report.text import printable


def say(message: str) -> None:
    lines = "\n  ".join(printable(line) for line in message.split("\n"))
    with contextlib.suppress(OSError):
        print(f"perfctr: {lines}", file=sys.stderr, flush=True)


def show(text: str) -> bool:
    """False if the reader, such as `head`, has just gone. That is no error."""
    if sys.stdout is None:
        return False
    try:
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise CannotMeasure(f"cannot write to standard output: {error.strerror}.") from error
        return False
    return True
