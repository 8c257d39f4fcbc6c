"""Stores what a fold has summed so far, so that the records behind it can be deleted."""

import contextlib
import fcntl
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.msgpack import decode, encode

from perfctr.model.errors import UsageError
from perfctr.recording.mailbox import write_whole

T = TypeVar("T")
NAME = "checkpoint"


def _encoded(state: object) -> Iterator[bytes]:
    """MessagePack, one array at a time. All at once would take twice the memory of the sums."""
    arrays, placeholder = [], os.urandom(16)

    def set_aside(array: Any) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        arrays.append(array)
        return placeholder

    first, *rest = encode(state, enc_hook=set_aside).split(encode(placeholder))
    yield first
    for array, following in zip(arrays, rest, strict=True):
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        yield encode(file.getbuffer())
        yield following


def _unpack(kind: type, stored: bytes) -> Any:
    return np.load(io.BytesIO(stored))


def load(path: Path, kind: type[T]) -> T:
    """With no file, the fold begins afresh."""
    try:
        return decode(path.read_bytes(), type=kind, dec_hook=_unpack)
    except FileNotFoundError:
        return kind()
    except (OSError, EOFError, msgspec.DecodeError) as error:
        raise UsageError(f"{path}, which has the sums of the run, is damaged: {error}.") from error


@contextlib.contextmanager
def _locked(folder: Path, how: int) -> Iterator[bool]:
    """Yields whether nobody stands in the way. Some parallel file systems have no locks."""
    with contextlib.ExitStack() as stack:
        free = True
        try:
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, how)
        except OSError as error:
            free = not isinstance(error, BlockingIOError)
        yield free


def reading(path: Path) -> contextlib.AbstractContextManager[bool]:
    """Keeps the checkpoint, and the records that follow it, in place."""
    return _locked(path.parent, fcntl.LOCK_SH)


def save(path: Path, state: object, delete_folded: Callable[[], None]) -> None:
    """Does nothing while the run is being read, or if the disk is full."""
    with _locked(path.parent, fcntl.LOCK_EX | fcntl.LOCK_NB) as free, contextlib.suppress(OSError):
        if free:
            write_whole(path, _encoded(state))
            delete_folded()
