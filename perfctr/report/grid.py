"""What all tables share: their look, and the numbered notes under them."""

import textwrap

from tabulate import tabulate

from perfctr.model.result import Region
from perfctr.report.text import brief, printable


def grid(heading: list[str], *rows: list[str], alignment: list[str] | None = None) -> str:
    alignment = alignment or ["left", *["right"] * (len(heading) - 1)]
    return tabulate(
        rows, heading, "psql", colalign=alignment if rows else None, disable_numparse=True
    )


class Notes:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def mark(self, reason: str | None) -> str:
        return f" [{self._numbers.setdefault(reason, len(self._numbers) + 1)}]" if reason else ""

    def cell(self, region: Region, key: str) -> str:
        """The value in brief with its note's mark, or nothing if the region lacks it."""
        return brief(region[key]) + self.mark(region[key].reason) if key in region else ""

    def lines(self) -> list[str]:
        notes = (f"[{n}] {printable(' '.join(text.split()))}." for text, n in self._numbers.items())
        return [
            textwrap.fill(note, 100, subsequent_indent="    ", break_on_hyphens=False)
            for note in notes
        ]
