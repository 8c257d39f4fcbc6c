"""Writes a result to a file, in the format that its suffix names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from perfctr.errors import CannotMeasure, UsageError
from perfctr.report.text import printable

if TYPE_CHECKING:  # `check_output` runs before the program, which should not wait for imports
    from perfctr.result import Result

SUFFIXES = (".json", ".csv", ".txt")


def render(result: Result, suffix: str) -> str:
    if suffix == ".json":
        return result.to_json()
    from perfctr.report.rows import RowFormat

    rows = RowFormat(suffix == ".csv").render(result.timeline)
    if suffix == ".csv":
        from perfctr.report import csv

        return rows or csv.render(result)
    from perfctr.report import tables

    return rows + "\n" * bool(rows) + tables.render(result)


def check_output(path: Path) -> None:
    """Called before the run, so that a long one is not wasted."""
    folder = Path(os.path.realpath(path)).parent
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"-o {path}: the name must end in {', '.join(SUFFIXES)}.")
    if os.path.isdir(path):
        raise UsageError(f"-o {path}: that is a folder. Name a file.")
    if not os.path.isdir(folder):
        raise UsageError(f"-o {path}: the folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"-o {path}: you cannot write in {folder}. Choose another folder.")


def write(result: Result, path: Path) -> None:
    """The file appears whole or not at all."""
    text = render(result, path.suffix.lower())
    if path.suffix.lower() == ".txt":
        text += "".join(f"Warning: {printable(' '.join(w.split()))}\n" for w in result.warnings)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".perfctr-{os.urandom(6).hex()}")
    try:
        if os.path.exists(target) and not os.path.isfile(target):  # a pipe or a device
            target.write_text(text, encoding="utf-8")
            return
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise CannotMeasure(f"cannot write {path}: {error.strerror}.") from error
