"""What stays in doubt where several processes or kernels have work on one card at once."""

import numpy as np

from perfctr.analysis.intervals.sets import labels_by_name
from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.work import listing_of
from perfctr.analysis.share.users import User
from perfctr.analysis.statistics import TINY
from perfctr.analysis.tables import groups, scramble, split_by
from perfctr.model.intervals import Array, covered_until, union
from perfctr.recording import records as r
from perfctr.recording.records import has

HANDOVER = 5e-6  # a kernel can begin this long before the end of the one that it follows


def beside_others(work: Array, users: list[User]) -> Array:
    """The share of each piece in which another process had work in other regions. Between like
    regions the fit's own error stands, as what one rank lacks there is in the job's sum."""
    shares, by_process = np.zeros(len(work)), split_by(work["process"])
    if len(by_process) < 2:
        return shares
    work = work.copy()
    for process, at in ((users[number].process, at) for number, at in by_process.items()):
        labels = labels_by_name(process.calls.sets, process.calls.open, process.facts.names)
        work["label"][at] = labels[work["set"][at]]
    busy = work[work["busy"]]
    for at in split_by(groups(work, "process", "label")[0]).values():
        own = work[at]
        others = busy[(busy["process"] != own["process"][0]) & (busy["label"] != own["label"][0])]
        if len(others):
            times = union(others["start"], others["end"])
            both = covered_until(times, own["end"]) - covered_until(times, own["start"])
            shares[at] = both / np.maximum(own["end"] - own["start"], TINY) * own["busy"]
    return shares


def labels_of_kernels(user: User) -> Array:
    """Of its listed kernels, and of its copies and fills within the card, which compete alike."""
    labels = user.work.samples.members["label"]
    if listing := listing_of(user):
        within = ~has(listing.copies, r.COPY_FROM_HOST | r.COPY_TO_HOST)
        return np.append(labels, scramble(-listing.copies["kernel"][within]))
    return np.asarray(labels)


def beside_kernels(work: Array, able: Array) -> Array:
    """The share of each listed kernel in which another kernel ran, of those `able` to count."""
    shares, at = np.zeros(len(work)), np.flatnonzero(able)
    at = at[np.argsort(work["start"][at], kind="stable")]
    starts, ends, labels = (work[name][at] for name in ("start", "end", "label"))
    reach = np.maximum.accumulate(ends)
    # Each begins beside the one that has reached furthest so far, if that is still running.
    furthest = np.maximum.accumulate(np.where(ends == reach, np.arange(len(at)), 0))[:-1]
    until = np.minimum(reach[:-1], ends[1:])
    if (both := (until - starts[1:] > HANDOVER) & (labels[furthest] != labels[1:])).any():
        times = union(starts[1:][both], until[both])
        covered = covered_until(times, ends) - covered_until(times, starts)
        shares[at] = covered / (ends - starts)
    return shares


def contested(fit: Fit, counts: Array, beside: Array, row: Array, rows: int) -> Array | float:
    """Processes take turns on the card, and kernels wait for each other's SMs, and no time tells
    whose turn it was. So a cell may have none of its sample's counts, or all."""
    if not beside.any():
        return 0
    cells, counts = fit.cells, np.abs(counts)
    lengths = (fit.samples.ends - fit.samples.starts)[cells.sample]
    whole = np.bincount(cells.sample, counts)[cells.sample] * cells.seconds / lengths
    doubts = np.maximum(counts, whole - counts) * beside[cells.piece]
    return np.bincount(row[cells.piece], doubts, rows)
