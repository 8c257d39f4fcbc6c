"""Fills in the work that no sample saw, from like calls anywhere in the run.

Spans are alike if they have the same regions and kind, and within a factor 2 the same pace, which
is their seconds for each launch.
"""

import numpy as np

from perfctr.analysis.state.samples import KINDS, UNDER_WAY
from perfctr.analysis.tables import split_by, summed
from perfctr.model.intervals import Array

ROUNDING = 1e-4  # of some work's time. The clocks' drift and offset move less between chunks


def unsampled(seconds: Array, sampled: Array) -> Array:
    return np.where(seconds - sampled > ROUNDING * seconds, seconds - sampled, 0)


def _with_spans_under_way(likes: Array) -> Array:
    """Of one set. A span's pace is not known until it ends, and only long ones are sampled before
    that. So their samples go to the longest."""
    under_way = likes["pace"] == UNDER_WAY
    if not under_way.any():
        return likes
    longest = likes[np.argmax(likes["seconds"] / np.maximum(likes["spans"], 1))].copy()
    for key in ("kind", "pace"):
        likes[key][under_way] = longest[key]
    return summed(likes, "set", "kind", "pace")


def _rates(likes: Array) -> Array:
    """The counts for each unsampled second of one set's rows, of which some have samples.

    A row with less than one span's samples leans on the nearest that has more. If it is slower,
    it gets that row's counts for each launch, as a program that is held up does no more work.
    """
    own = likes["counts"] / np.maximum(likes["sampled"], 1e-12)[:, None]
    spans_sampled = likes["spans"] * likes["sampled"] / np.maximum(likes["seconds"], 1e-12)
    known = np.flatnonzero(spans_sampled >= min(spans_sampled.max(), 1 - ROUNDING))
    paces = np.log2(np.maximum(likes["seconds"], 1e-12) / np.maximum(likes["launches"], 1))
    slower = paces[:, None] - paces[known]
    other_kind = likes["kind"][:, None] != likes["kind"][known]
    nearest = known[np.lexsort([np.abs(slower), other_kind])[:, 0]]
    borrowed = own[nearest] * np.minimum(2 ** (paces[nearest] - paces), 1)[:, None]
    trust = np.minimum(spans_sampled, 1)[:, None]
    rates: Array = trust * own + (1 - trust) * borrowed
    return rates


class Gaps:
    """The unsampled work of each kind, in each set. The sets are the second axis.

    `lacking` has each set's working seconds that are neither sampled nor filled in otherwise.
    """

    def __init__(self, likes: Array, lacking: Array) -> None:
        shape = KINDS, len(lacking)
        self.seconds = np.zeros(shape)
        self.counts = np.zeros((*shape, likes["counts"].shape[1]))
        self.unlike = np.zeros(len(lacking))  # the seconds that are like no span with a sample
        self.stretch = np.zeros(len(lacking))  # how long one piece of that work is
        self.unmatched = np.zeros(len(lacking))  # the seconds of sets that have no sample at all
        likes = summed(likes[lacking[likes["set"]] > 0], "set", "kind", "pace")
        for own, at in split_by(likes["set"]).items():
            rows = _with_spans_under_way(likes[at])
            if not (seconds := unsampled(rows["seconds"], rows["sampled"])).any():
                continue
            seconds *= min(lacking[own] / seconds.sum(), 1)
            np.add.at(self.seconds[:, own], rows["kind"], seconds)
            self.unlike[own] = seconds[rows["sampled"] == 0].sum()
            self.stretch[own] = min(seconds.sum(), rows["seconds"].sum() / rows["spans"].sum())
            if rows["sampled"].any():
                np.add.at(self.counts[:, own], rows["kind"], _rates(rows) * seconds[:, None])
            else:
                self.unmatched[own] = seconds.sum()
