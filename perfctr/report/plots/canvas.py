"""The look of a figure, and its form as a file."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from perfctr.report.text import rounded

INK, MUTED, RULE, PAPER = "#1f2328", "#59636e", "#d8dee4", "#ffffff"
GREEN, BROWN = "#2a9d78", "#a8843a"
BLUE, ORANGE, PINK, PURPLE = "#3b82d6", "#e07b1a", "#d6568f", "#8a6fdf"
WIDTH = 11  # inches

SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a name with a $ in it stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "perfctr",
    "font.size": 10,
    "figure.facecolor": PAPER,
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
}


@contextlib.contextmanager
def drawing(height: float) -> Iterator[Figure]:
    """The user's own Matplotlib settings neither apply nor change."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that its font lacks
        yield Figure((WIDTH, height), layout="constrained")


def in_unit(unit: str) -> FuncFormatter:
    return FuncFormatter(lambda number, _: rounded(number, unit))


def saved(figure: Figure, kind: str) -> bytes:
    """Call it inside `drawing`."""
    data = io.BytesIO()
    absent = dict.fromkeys(("Creator", "Date", "Format", "Type") if kind == "svg" else ["Software"])
    figure.savefig(data, format=kind, dpi=150, metadata=absent)
    return data.getvalue()
