"""Ranks on one card each see the whole card's power, so the moments that they share count once."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from perfctr.model.intervals import union
from perfctr.model.result import Presence

MOST_STRETCHES = 500
SHARED = (
    "several processes had it at once, their GPU times, shares of peak, and counts of DRAM, L2 and "
    "link traffic can include each other's work."
)


def presence(card: str, starts: Any, ends: Any) -> Presence:
    """From arrays of sorted stretches that do not overlap, in seconds. The last ones are kept."""
    kept = zip(starts[-MOST_STRETCHES:], ends[-MOST_STRETCHES:], strict=True)
    edges = [0, *(round(edge * 1e6) for stretch in kept for edge in stretch)]
    steps = " ".join(str(after - before) for before, after in itertools.pairwise(edges))
    return Presence(card, steps, len(starts) <= MOST_STRETCHES)


def _length(edges: Sequence[Any], since: int) -> int:
    """Of the union of stretches, from `since` on. Each array has starts and ends in turn."""
    starts, ends = union(*np.maximum(np.concatenate(edges), since).reshape(-1, 2).T)
    return int((ends - starts).sum())


@lru_cache(maxsize=4096)  # a region's metrics ask in turn
def distinct_share(*ranks: Presence) -> float:
    """The time in which any of them was at work, over the sum of their times.

    It is taken from the end of the run, as far back as all of them have kept their stretches.
    """
    edges = [np.fromstring(rank.steps, np.int64, sep=" ").cumsum() for rank in ranks]
    cut = [own[0] for own, rank in zip(edges, ranks, strict=True) if len(own) and not rank.whole]
    since = max(cut, default=0)
    apart = sum(_length([own], since) for own in edges)
    return _length(edges, since) / apart if apart else 1
