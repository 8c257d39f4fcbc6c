"""CUPTI's PM sampling: a whole GPU's hardware counters at intervals, with no CUDA context."""

import contextlib
import ctypes
import math
import mmap
import time
from collections.abc import Iterator, Sequence
from ctypes import c_double, c_int, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from perfctr.nvidia.cupti import SAMPLING, Cupti
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.params import Call, address, call, texts

HARDWARE_BUFFER = 128 << 20
# Samples that do not fit the image are lost, and clearing it takes 30 us for each that would fit.
# So it is sized for each drain, with room for those that come while it is being decoded.
MOST_SAMPLES, HEADROOM, SPARE_SAMPLES = 6000, 2, 32
BY_CYCLES, BY_TIME = 0, 1
CYCLE_TIMED_CHIPS = ("TU", "GA100")
CYCLES_PER_SECOND = 1.4e9  # roughly: each sample has its own timestamps


@dataclass
class Sample:
    start: float  # on the monotonic clock
    end: float
    values: list[float]
    follows: bool  # whether it begins where the one before ended


def _unix_offset() -> int:
    """A thread that is held up between its two readings gets too little."""
    return max(time.time_ns() - time.monotonic_ns() for _ in range(5))


class Sampler:
    def __init__(self, cupti: Cupti, counters: Sequence[str]) -> None:
        self._cupti, self._counters = cupti, counters
        self._names = {"names": texts(counters), "count": c_size_t(len(counters))}
        self._values = (c_double * len(counters))()
        self._host = self._object = c_void_p()
        self._offset = _unix_offset()
        self._last_end: int | None = None
        self._interval = self._drained_at = 0.0
        # An image often ends with part of a sample, such as most TPCs' counts. The next image then
        # has only the rest, and calls that sample complete.
        self._early_parts: list[list[float]] = []
        self._sums = [at for at, name in enumerate(counters) if name.endswith(".sum")]

    def _call(self, function: str, **fields: Any) -> Any:
        name = f"cuptiPmSampling{function}"
        return call(self._cupti.library, name, object=self._object, **fields)

    def _configure(self, chip: str, config: "ctypes.Array[Any]", interval: float) -> None:
        by_cycles = chip.startswith(CYCLE_TIMED_CHIPS)
        self._call(
            "SetConfig",
            size=c_size_t(len(config)),
            config=address(config),
            buffer=c_size_t(HARDWARE_BUFFER),
            interval=c_uint64(round(interval * (CYCLES_PER_SECOND if by_cycles else 1e9))),
            trigger=c_int(BY_CYCLES if by_cycles else BY_TIME),
        )
        self._memory = mmap.mmap(-1, self._image_size(MOST_SAMPLES))  # untouched pages cost nothing
        self._address = c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(self._memory)))
        self._interval, self._drained_at = interval, time.monotonic()

    def _image_size(self, samples: int) -> int:
        most = c_uint32(samples)
        return int(self._call("GetCounterDataSize", **self._names, most=most, size=c_size_t).size)

    def _decode(self) -> tuple[dict[str, Any], int, int]:
        """Returns the image, and how many of its samples are complete, and how many begun."""
        now = time.monotonic()
        expected = (now - self._drained_at) / self._interval * HEADROOM + SPARE_SAMPLES
        size = c_size_t(self._image_size(min(round(expected), MOST_SAMPLES)))
        image, self._drained_at = {"image": self._address, "size": size}, now
        self._call("CounterDataImageInitialize", size=size, image=self._address)
        self._call("DecodeData", **image, why=c_int, overflow=c_uint8)
        counts = dict.fromkeys(("total", "populated", "completed"), c_size_t)
        name = "cuptiPmSamplingGetCounterDataInfo"
        found = call(self._cupti.library, name, **image, **counts)
        return image, found.completed, found.populated

    def _monotonic(self, start: int, end: int) -> tuple[float, float]:
        """Samples have Unix times. If that clock steps, so does the first sample to follow it."""
        if self._last_end is not None and start != self._last_end:
            offset = _unix_offset()
            step = offset - self._offset
            if abs(start - step - self._last_end) < abs(start - self._last_end) and (
                abs(step) > end - start
            ):
                self._offset = offset
        return (start - self._offset) / 1e9, (end - self._offset) / 1e9

    def drain(self, keep: bool = True) -> list[Sample]:
        """The very first sample has a false start, and some after a loss have no length."""
        image, count, begun = self._decode()
        at, library = {**image, "index": c_size_t}, self._cupti.library
        info = "cuptiPmSamplingCounterDataGetSampleInfo"
        times = Call(library, info, object=self._object, **at, start=c_uint64, end=c_uint64)
        name, output = "cuptiProfilerHostEvaluateToGpuValues", address(self._values)
        evaluate = Call(library, name, host=self._host, **at, **self._names, values=output)
        samples, early_parts = [], self._early_parts

        def values(index: int) -> list[float]:
            evaluate.params.index = index
            evaluate()
            found = self._values[:]
            for at in self._sums if index < len(early_parts) else ():
                found[at] += 0 if math.isnan(early_parts[index][at]) else early_parts[index][at]
            return found

        for index in range(count if keep else min(count, 1)):
            times.params.index = index
            start, end = times().start, times.params.end
            if end <= start and self._last_end is not None:
                continue
            if keep and self._last_end is not None:
                follows = start == self._last_end
                samples.append(Sample(*self._monotonic(start, end), values(index), follows))
            self._last_end = end
        self._early_parts = [values(index) for index in range(count, begun)]
        return samples

    @contextlib.contextmanager
    def running(self, index: int, interval: float) -> Iterator["Sampler"]:
        """The driver must be initialised, and the counters must fit one pass."""
        cupti, chip = self._cupti, self._cupti.chip_of(index)
        with cupti.host(chip, SAMPLING) as self._host:
            config = cupti.configure(self._host, self._counters)
            gpu = {"index": c_size_t(index), "object": c_void_p}
            self._object = c_void_p(call(cupti.library, "cuptiPmSamplingEnable", **gpu).object)
            try:
                self._configure(chip, config, interval)
                self._call("Start")
                yield self
            finally:
                for function in ("Stop", "Disable"):
                    with contextlib.suppress(VendorError):
                        self._call(function)
