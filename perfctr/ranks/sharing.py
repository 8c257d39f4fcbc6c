"""Ranks on one card each see the whole card's power, so the moments that they share count once."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from perfctr.result import Presence

MOST_STRETCHES = 500
Stretch = tuple[int, int]


def presence(card: str, starts: Any, ends: Any) -> Presence:
    """From arrays of sorted stretches that do not overlap, in seconds. The last ones are kept."""
    kept = zip(starts[-MOST_STRETCHES:], ends[-MOST_STRETCHES:], strict=True)
    edges = [0, *(round(edge * 1e6) for stretch in kept for edge in stretch)]
    steps = " ".join(str(after - before) for before, after in itertools.pairwise(edges))
    return Presence(card, steps, len(starts) <= MOST_STRETCHES)


def _stretches(present: Presence) -> list[Stretch]:
    edges = list(itertools.accumulate(map(int, present.steps.split())))
    return list(zip(edges[::2], edges[1::2], strict=False))


def _length(stretches: Iterable[Stretch], reach: int) -> int:
    """Of their union, from `reach` on."""
    length = 0
    for start, end in sorted(stretches):
        length += max(end - max(start, reach), 0)
        reach = max(reach, end)
    return length


def distinct_share(ranks: Sequence[Presence]) -> float:
    """The time in which any of them was at work, over the sum of their times.

    It is taken from the end of the run, as far back as all of them have kept their stretches.
    """
    stretches = [_stretches(rank) for rank in ranks]
    cut = [own[0][0] for own, rank in zip(stretches, ranks, strict=True) if own and not rank.whole]
    since = max(cut, default=0)
    apart = sum(_length(own, since) for own in stretches)
    return _length(itertools.chain(*stretches), since) / apart if apart else 1
