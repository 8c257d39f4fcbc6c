"""Errors that end a command. Each message names the cause and the fix."""

from collections.abc import Iterable


class PerfctrError(Exception):
    """Base class. `status` is the exit status of the command line."""

    status = 125


class UsageError(PerfctrError):
    """A bad option or input file."""

    status = 2


class CannotMeasure(PerfctrError):
    """The request is fine, but this machine cannot serve it."""


class Refusal(CannotMeasure):
    """This machine lacks what some groups need, as was found before the program started."""


class NotOnChip(CannotMeasure):
    """The chip lacks the counters of that `group`."""

    def __init__(self, message: str, group: str = "") -> None:
        super().__init__(message)
        self.group = group


class CannotStart(PerfctrError):
    """The program could not be started."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, with a space before it, or nothing."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""
