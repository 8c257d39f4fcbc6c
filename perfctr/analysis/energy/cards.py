"""Energy and the other sensor values of each region that ran on one card."""

import numpy as np

from perfctr.analysis.energy.sensors import Sensors
from perfctr.analysis.process import Reading
from perfctr.analysis.ranks.sharing import presence
from perfctr.analysis.runs import Key, Run
from perfctr.groups.model import SENSOR_NAMES
from perfctr.model.intervals import Array, union
from perfctr.model.result import Presence
from perfctr.model.value import Value, combine, estimated, unavailable
from perfctr.recording.sensors import CardLog

NO_TIME = "the region took no time on this GPU"
ALL_COUNTED = "counting slowed all of this work. Run with --replay"


def _union(readings: list[Reading]) -> tuple[Array, Array]:
    starts, ends = map(np.concatenate, zip(*(r.times for r in readings), strict=True))
    return union(starts, ends)


class CardRegions:
    """Power comes from work that was not slowed, and is scaled to all of it.

    Where several processes have a region open at once, those moments count once.
    """

    def __init__(self, log: CardLog, names: set[str], regions: Run) -> None:
        self._times: dict[tuple[Key, int | None], tuple[Array, Array]] = {}
        for key, readings in regions.items():
            self._times[key, None] = _union(readings)
            ranks = {reading.rank for reading in readings}
            for rank in ranks - {None} if len(ranks) > 1 else ():
                self._times[key, rank] = _union([r for r in readings if r.rank == rank])
        self.sensors = Sensors(log, names, list(self._times.values()))

    def _of(self, key: Key, rank: int | None) -> tuple[Array, Array]:
        return self._times.get((key, rank)) or self._times[key, None]

    def presence(self, key: Key, rank: int | None) -> Presence:
        return presence(self.sensors.log.uuid, *self._of(key, rank))

    def values(
        self, key: Key, rank: int | None, readings: list[Reading], gpu_time: Value
    ) -> dict[str, Value]:
        """For that rank's readings, or with None for all."""
        starts, ends = self._of(key, rank)
        seconds = sum(float((r.times[1] - r.times[0]).sum()) for r in readings)
        if gpu_time.value == 0:
            return dict.fromkeys(SENSOR_NAMES, unavailable(NO_TIME)) | {"energy": gpu_time}
        if gpu_time.value is None or not seconds:
            missing = gpu_time if gpu_time.value is None else unavailable(ALL_COUNTED)
            return dict.fromkeys(SENSOR_NAMES, missing)
        some_starts = np.concatenate([reading.some_starts for reading in readings])
        values = self.sensors.values(starts, ends, some_starts)
        distinct = float((ends - starts).sum()) / seconds
        # Work that gave no power of its own may have drawn any.
        unseen = estimated(0, abs(gpu_time.value - seconds) * self.sensors.power.highest / 2)
        values["energy"] = combine(
            lambda w, s, j: w * s * distinct + j, values["mean_power"], gpu_time, unseen
        )
        return values
