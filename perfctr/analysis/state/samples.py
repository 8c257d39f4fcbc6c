"""What the PM sampler's samples are folded into, and the work that still waits for them."""

from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.state.call_log import SAMPLE_CURVE
from perfctr.analysis.state.times import LAUNCH, SPAN, TRACED
from perfctr.analysis.tables import Kind, no_rows
from perfctr.model.intervals import Array
from perfctr.recording import records as r

REPLICATES = 64  # draws of the fit's errors. An interval's width is then known to 9%
USUAL_OFFSET = 2e-6  # an event completes about this long after the call that records it
FINEST, COARSEST = 250e-6, 16e-3
FIRST_PATIENCE = 4.0  # seconds of work
# What the card counted since the row before, or NaN where that is not known.
LOAD = np.dtype([("end", "<f8"), ("counts", "<f4", 4)])
# The kinds of row: work of several kernels; of the only kernel so far; with counted instructions.
KINDS = 3
MIXED, SOLE, PATCHED = range(KINDS)
UNDER_WAY = 127  # the pace of a span that has not ended
# Random bursts are summed in this many groups, whose scatter is as good a guide as their own. The
# bursts that were certain have the other groups. Checkpoints hold these numbers.
BURST_GROUPS = 32
RANDOM_GROUPS, ALL_GROUPS = slice(1, 1 + BURST_GROUPS), 1 + 2 * BURST_GROUPS
MEMBER = np.dtype([("set", "<i4"), ("label", "<u8"), ("symbol", "<u4"), ("cubin", "<i8")])
GRAPH = 0  # in place of a member's symbol
UNKNOWN_CUBIN, CUBINS_OF_GRAPHS = 0, 1  # in place of its cubin's hash


def row_type(counters: int) -> Kind:
    """One kind of work in one set. A counter that does not add up is summed over time."""
    return np.dtype(
        [
            ("set", "<i4"),
            ("kind", "u1"),
            ("seconds", "<f8"),  # that samples cover, idle ones too
            ("busy", "<f8"),  # of those, the seconds of spans with launches
            ("counts", "<f8", (counters,)),
            ("doubt", "<f8", (counters,)),
            ("foreign", "<f8", (counters,)),  # the counts that may be another program's
            ("replicates", "<f4", (counters, REPLICATES)),
        ]
    )


def like_type(counters: int) -> Kind:
    """Spans with launches that are alike, as in gaps.py."""
    return np.dtype(
        [
            ("set", "<i4"),
            ("kind", "u1"),
            ("pace", "i1"),
            *((name, "<f8") for name in ("spans", "launches", "seconds")),
            ("sampled", "<f8"),  # the seconds outside gaps
            ("counts", "<f8", (counters,)),  # in the sampled seconds
        ]
    )


def shape_type(parts: int, counters: int) -> Kind:
    """The parts of one label's calls, as in shapes.py."""
    return np.dtype(
        [("label", "<u8"), ("seconds", "<f8", (parts,)), ("counts", "<f8", (parts, counters))]
    )


def kernel_row_type(pipes: int) -> Kind:
    """One kernel's traced launches in one set. Replicates are divided by their burst's odds."""
    columns = ("counts", "<f8", (pipes,)), ("replicates", "<f4", (pipes, REPLICATES))
    return np.dtype([("set", "<i4"), ("symbol", "<u4"), *columns])


def fine_row_type(pipes: int) -> Kind:
    """The same launches, if the period was the finest, and their seconds. Odds play no part."""
    return np.dtype([*kernel_row_type(pipes).descr, ("seconds", "<f8")])


def burst_row_type(pipes: int) -> Kind:
    """The same counts, divided by the odds."""
    return np.dtype(
        [("set", "<i4"), ("symbol", "<u4"), ("group", "u1"), ("counts", "<f8", (pipes,))]
    )


def mix_type(kinds: int) -> Kind:
    """The sum of some launches whose instructions were counted. Some of those get no `mixes`.
    `started` is the number of their warps, or 0 if that is not known."""
    counts = [(name, "<f8", (kinds,)) for name in ("warps", "threads")]
    numbers = ("launches", "<i8"), ("mixes", "<i8"), ("started", "<f8")
    return np.dtype([("set", "<i4"), ("symbol", "<u4"), *numbers, *counts])


@dataclass
class PeriodChoice:
    """Each change costs a gap. So the period shortens at once, but lengthens only after `patience`
    seconds of work that all allow it. That doubles whenever the period has to shorten."""

    patience: float = FIRST_PATIENCE
    waited: float = 0
    allowed: float = COARSEST  # by all the work in that time


@dataclass
class Heaviest:
    # A row for each length, and a column for each counter. NaN until such a stretch is sampled.
    rates: Array = field(default_factory=lambda: np.empty((0, 0)))


@dataclass
class SamplerState:
    """How far one GPU's samples have been folded."""

    until: float = 0
    offset: float = USUAL_OFFSET  # from the events' clock to the samples'
    rivals: list[float] = field(default_factory=list)  # offsets that may be right instead
    period: float = 0  # the longest that suits the calls seen lately, or 0 if that is not known yet
    choice: PeriodChoice = field(default_factory=PeriodChoice)
    sampled_every: float = 0  # the period that the latest samples had
    shapes: Array = no_rows(shape_type(0, 0))
    heaviest: Heaviest = field(default_factory=Heaviest)
    curve: Array = no_rows(SAMPLE_CURVE)
    load: Array = no_rows(LOAD)  # kept until the power samples of that time are folded


@dataclass
class SampledWork:
    rows: Array = no_rows(row_type(0))
    likes: Array = no_rows(like_type(0))
    kernel_rows: Array = no_rows(kernel_row_type(0))
    fine_rows: Array = no_rows(fine_row_type(0))
    burst_rows: Array = no_rows(burst_row_type(0))
    members: Array = no_rows(MEMBER)  # each set's kernels, by their first launch. 0 is a graph
    mixes: Array = no_rows(mix_type(0))  # of each kernel in each set
    patched: Array = no_rows(mix_type(0))  # the sums of each set
    # Not yet folded:
    spans: Array = no_rows(SPAN)
    traced: Array = no_rows(TRACED)
    openers: Array = no_rows(LAUNCH)  # launches whose instructions were counted
    instructions: Array = no_rows(r.RAW)
    odds: dict[int, float] = field(default_factory=dict)  # by burst
