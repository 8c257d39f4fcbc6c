"""What the PM sampler's samples are folded into, and the work that still waits for them."""

from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.tables import Kind, appended, groups, no_rows, summed, table
from perfctr.analysis.time.spans import LAUNCH, SPAN, TRACED
from perfctr.model.intervals import Array
from perfctr.recording import records as r
from perfctr.recording.records import has

REPLICATES = 64  # draws of the fit's errors. An interval's width is then known to 9%
USUAL_OFFSET = 2e-6  # an event completes about this long after the call that records it
# The kinds of row: work of several kernels; of the only kernel so far; with counted instructions.
MIXED, SOLE, PATCHED = range(3)
# Random bursts are summed in this many groups, whose scatter is as good a guide as their own. The
# bursts that were certain have the other groups. Checkpoints hold these numbers.
BURST_GROUPS = 32
RANDOM_GROUPS, ALL_GROUPS = slice(1, 1 + BURST_GROUPS), 1 + 2 * BURST_GROUPS
BURSTS_KEPT = 1024  # whose kernels may still come
MEMBER = np.dtype([("set", "<i4"), ("label", "<u8"), ("symbol", "<u4"), ("cubin", "<i8")])


def row_type(counters: int) -> Kind:
    """One kind of work in one set. A counter that does not add up is summed over time."""
    return np.dtype(
        [
            ("set", "<i4"),
            ("kind", "u1"),
            ("seconds", "<f8"),  # that samples cover, idle ones too
            ("busy", "<f8"),  # of those, the seconds of spans with launches
            ("skipped", "<f8"),  # the seconds of such spans in chunks that had no sample at all
            ("counts", "<f8", (counters,)),
            ("doubt", "<f8", (counters,)),
            ("foreign", "<f8", (counters,)),  # the counts that may be another program's
            ("replicates", "<f4", (counters, REPLICATES)),
        ]
    )


def kernel_row_type(pipes: int) -> Kind:
    """One kernel's traced launches in one set. Replicates are divided by their burst's odds."""
    columns = ("counts", "<f8", (pipes,)), ("replicates", "<f4", (pipes, REPLICATES))
    return np.dtype([("set", "<i4"), ("symbol", "<u4"), *columns])


def burst_row_type(pipes: int) -> Kind:
    """The same counts, divided by the odds."""
    return np.dtype(
        [("set", "<i4"), ("symbol", "<u4"), ("group", "u1"), ("counts", "<f8", (pipes,))]
    )


def burst_group(bursts: Array, certain: Array) -> Array:
    numbers: Array = 1 + bursts % BURST_GROUPS + BURST_GROUPS * certain
    return numbers


def mix_type(kinds: int) -> Kind:
    """A launch whose instructions were counted, or the sum of a set's. Some get no `mixes`."""
    counts = [(name, "<f8", (kinds,)) for name in ("warps", "threads")]
    return np.dtype(
        [("set", "<i4"), ("symbol", "<u4"), ("launches", "<i8"), ("mixes", "<i8"), *counts]
    )


@dataclass
class SamplerState:
    """How far one GPU's samples have been folded."""

    until: float = 0
    offset: float = USUAL_OFFSET  # from the events' clock to the samples'


@dataclass
class SampledWork:
    rows: Array = no_rows(row_type(0))
    kernel_rows: Array = no_rows(kernel_row_type(0))
    burst_rows: Array = no_rows(burst_row_type(0))
    members: Array = no_rows(MEMBER)  # each set's kernels, by their first launch. 0 is a graph
    mixes: Array = no_rows(mix_type(0))  # the latest of each kernel
    patched: Array = no_rows(mix_type(0))  # the sums of each set
    # Not yet folded:
    spans: Array = no_rows(SPAN)
    traced: Array = no_rows(TRACED)
    openers: Array = no_rows(LAUNCH)  # launches whose instructions were counted
    instructions: Array = no_rows(r.RAW)
    odds: dict[int, float] = field(default_factory=dict)  # by burst

    def add_bursts(self, bursts: Array) -> None:
        numbers = bursts["burst"].astype(TRACED["burst"]).tolist()
        latest = [*self.odds.items(), *zip(numbers, bursts["odds"].tolist(), strict=True)]
        self.odds = {number: odds for number, odds in latest[-BURSTS_KEPT:] if 1e-12 < odds <= 1}

    def add(self, spans: Array, traced: Array) -> None:
        bursts, own = np.unique(traced["burst"], return_inverse=True)
        traced["odds"] = np.array([self.odds.get(burst, 1) for burst in bursts.tolist()])[own]
        self.spans, self.traced = appended(self.spans, spans), appended(self.traced, traced)

    def add_launches(self, launches: Array, instructions: Array) -> None:
        symbols = launches["symbol"] * ~has(launches, r.LAUNCH_GRAPH)
        members = appended(
            self.members, table(MEMBER, launches, symbol=symbols, cubin=launches["size"])
        )
        self.members = members[np.sort(groups(members, *MEMBER.names or ())[1])]
        self.openers = appended(self.openers, launches[has(launches, r.LAUNCH_OPENS)])
        self.instructions = appended(self.instructions, instructions.view(r.RAW))

    def add_rows(self, rows: Array) -> None:
        self.rows = summed(appended(self.rows, rows), "set", "kind")

    def add_kernel_rows(self, kernels: Array, bursts: Array) -> None:
        self.kernel_rows = summed(appended(self.kernel_rows, kernels), "set", "symbol")
        self.burst_rows = summed(appended(self.burst_rows, bursts), "set", "symbol", "group")

    def drop_before(self, moment: float) -> None:
        self.spans = self.spans[self.spans["end"] > moment * 1e9]
        self.traced = self.traced[self.traced["end"] > moment * 1e9]
