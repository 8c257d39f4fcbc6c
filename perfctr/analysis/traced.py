"""Puts what the kernel trace showed of a region's processes into the result."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from perfctr.analysis.facts import Identity
from perfctr.analysis.process import Process
from perfctr.analysis.readings import Reading
from perfctr.analysis.tables import split_by
from perfctr.model.result import BUSY, IDLE, PAGEABLE, TRACED, GpuInfo, Region
from perfctr.model.trace import Stream, added_up, longest_causes
from perfctr.model.value import Value, exact, total, unavailable
from perfctr.recording.folder import Manifest


def own_time(readings: Sequence[Reading]) -> Value | None:
    """What stands for the GPU time in rates, if streams overlap at the region's markers."""
    parts = [reading.busy for reading in readings if reading.busy]
    if not any(part.crossed for part in parts):
        return None
    return total([time for part in parts for time in (part.busy, part.idle)])


def why_not_sliced(manifest: Manifest) -> str | None:
    """If that is for one of the run's options."""
    flag = "--pauses" if manifest.pauses else "--lines" if manifest.selection.lines else None
    wanted = flag and not manifest.sliced and manifest.format > 1
    return f"busy time is not measured beside {flag}. Run without that" if wanted else None


def add_to(region: Region, readings: Sequence[Reading], not_sliced: str | None) -> None:
    values: dict[str, Value] = {}
    if not_sliced and region.gpu is not None and region.kernel_of is None:
        values = dict.fromkeys((BUSY, IDLE), unavailable(not_sliced))
    if parts := [reading.busy for reading in readings if reading.busy]:
        values[BUSY], values[IDLE] = total([p.busy for p in parts]), total([p.idle for p in parts])
        if pageable := [part.pageable for part in parts if part.pageable]:
            values[PAGEABLE] = total(pageable)
        region.idle = longest_causes(cause for part in parts for cause in part.causes)
    details = [reading.details for reading in readings]
    region.shapes = added_up(row for own in details for row in own.shapes)
    region.copies = added_up(row for own in details for row in own.copies)
    region.operators = added_up(row for own in details for row in own.operators)
    region.streams = sorted({stream for own in details for stream in own.streams})
    if region.copies and sum(row.calls for row in region.copies) == region.calls:
        values["copy_bytes"] = exact(sum(row.bytes for row in region.copies))
    for key, value in values.items():  # a group of the user's may have taken the key
        region.metrics.setdefault(key, value.named(*TRACED[key]))


def streams(
    processes: Iterable[Process],
    names: Mapping[Identity, str],
    gpus: Mapping[str, GpuInfo],
    origin: int,
) -> list[Stream]:
    """Of the kernels that have `names` in the result."""
    found = []
    for process, listing in ((p, each) for p in processes for each in p.listings.values()):
        identities = (
            process.facts.identity(int(listing.region(k))) for k in range(len(listing.keys))
        )
        known = [names.get(identity) for identity in identities]
        runs = listing.latest[np.array(list(map(bool, known)))[listing.latest["kernel"]]]
        for number, at in split_by(runs["stream"]).items():
            kernels, own = np.unique(runs["kernel"][at], return_inverse=True)
            labels = [str(known[kernel]) for kernel in kernels.tolist()]
            times = ((runs[edge][at] - origin).tolist() for edge in ("start", "end"))
            found.append(
                Stream(gpus[listing.work.uuid].index, number, labels, own.tolist(), *times)
            )
    return found
