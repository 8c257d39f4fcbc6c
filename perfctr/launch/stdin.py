"""Gives every run under --replay the same standard input."""

import contextlib
import os
import select
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

CHUNK = 1 << 16


class RepeatedInput:
    """A file is rewound. A pipe is copied to `spool` as it is read. A terminal is left alone."""

    def __init__(self, spool: Path, runs: int) -> None:
        self.spool = spool
        self.offset: int | None = None
        self.piped = False
        with contextlib.suppress(OSError):
            mode = os.fstat(0).st_mode
            self.piped = runs > 1 and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
            self.offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None

    @contextlib.contextmanager
    def redirects(self) -> Iterator[dict[int, int]]:
        if self.offset is not None:
            os.lseek(0, self.offset, os.SEEK_SET)
        if not self.piped:
            yield {}
            return
        reading, writing = os.pipe()
        feeder = threading.Thread(target=self._feed, args=(writing,), daemon=True)
        feeder.start()
        try:
            yield {0: reading}
        finally:
            os.close(reading)
            feeder.join(timeout=1)

    def _feed(self, pipe: int) -> None:
        events = select.poll()
        events.register(0, select.POLLIN)
        events.register(pipe, 0)  # reports only that the reader has gone
        with (
            contextlib.suppress(BrokenPipeError),
            open(pipe, "wb") as program,
            self.spool.open("a+b", buffering=0) as spool,
        ):
            spool.seek(0)
            while True:
                if not (data := spool.read(CHUNK)):
                    if pipe in dict(events.poll()) or not (data := os.read(0, CHUNK)):
                        return
                    spool.write(data)
                program.write(data)
                program.flush()
