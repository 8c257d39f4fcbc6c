"""Reads a journal of format 1 in one piece, and offers it like a folded one."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from perfctr.analysis.format1.gpu import Format1Gpu
from perfctr.analysis.format1.journal import RECORD, GpuLog, Visits
from perfctr.analysis.gpu import STRETCH, GpuWork, Wanted
from perfctr.analysis.measured import Counts, Times
from perfctr.analysis.process import Process
from perfctr.analysis.tables import appended, table
from perfctr.model.intervals import Array
from perfctr.recording import records as r


@dataclass
class Format1Process(Process):
    measured: dict[int, Format1Gpu] = field(default_factory=dict)

    def read(self, path: Path, wanted: Wanted) -> None:
        records = self.reader.read(path)
        while not self.reader.at_end:
            records = appended(records, self.reader.read(path))
        stays = appended(self.add(records, wanted), self.stop_whole_run(wanted))
        self.drop_open_calls()
        visits = Visits(self.calls, stays)
        for index, work in self.gpus.items():
            log = _log(work, records.view(RECORD), visits.count)
            self.measured[index] = Format1Gpu(log, visits, wanted.counters)
            spans = self.measured[index].undisturbed()
            starts, ends = spans["c"] - spans["b"], spans["c"]
            work.undisturbed = table(STRETCH, len(spans), start=starts, end=ends)

    def finish(self, wanted: Wanted) -> None:
        pass

    def measures_of_format_1(self, work: GpuWork) -> tuple[Times, Counts]:
        return self.measured[work.index], self.measured[work.index]


def _log(work: GpuWork, records: Array, visits: int) -> GpuLog:
    own = records[records["gpu"] == work.index]
    kinds = r.RECORD_SPAN, r.RECORD_UNIT, r.RECORD_VALUE
    spans, units, values = (own[own["kind"] == kind] for kind in kinds)
    size = np.abs(values["b"].copy().view("<f8"))
    values = values[(size == 0) | ((size > 1e-50) & (size < 1e50))]  # the rest are no counts
    attached = work.was_attached(np.arange(visits))
    return GpuLog(spans, units, values, work.passes, attached, not work.attached)
