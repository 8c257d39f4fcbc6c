"""CUPTI's PM sampling: a whole GPU's hardware counters at intervals, with no CUDA context."""

import contextlib
import ctypes
import math
import mmap
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from _perfctr import vendor

from perfctr.nvidia.calls import Call, call, texts
from perfctr.nvidia.clock import unix_offset_ns
from perfctr.nvidia.cupti import SAMPLING, Cupti
from perfctr.nvidia.failure import VendorError

HARDWARE_BUFFER = 128 << 20
# Samples that do not fit the image are lost, and clearing it takes 30 us for each that would fit.
# So it is sized for each drain, with room for those that come while it is being decoded.
MOST_SAMPLES, HEADROOM, SPARE_SAMPLES = 6000, 2, 32
BY_CYCLES = vendor.CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
BY_TIME = vendor.CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL
CYCLE_TIMED_CHIPS = ("TU", "GA100")
CYCLES_PER_SECOND = 1.4e9  # roughly: each sample has its own timestamps


@dataclass
class Sample:
    start: float  # on the monotonic clock
    end: float
    values: list[float]
    follows: bool  # whether it begins where the one before ended


class Sampler:
    def __init__(self, cupti: Cupti, counters: Sequence[str]) -> None:
        self._cupti, self._counters = cupti, counters
        self._names = texts(counters)
        self._values = (ctypes.c_double * len(counters))()
        self._host = self._object = 0
        self._offset = unix_offset_ns()
        self._last_end: int | None = None
        self._interval = self._drained_at = 0.0
        # An image often ends with part of a sample, such as most TPCs' counts. The next image then
        # has only the rest, and calls that sample complete.
        self._early_parts: list[list[float]] = []
        self._sums = [at for at, name in enumerate(counters) if name.endswith(".sum")]

    def _call(self, function: str, **fields: Any) -> Any:
        name = f"cuptiPmSampling{function}"
        return call(self._cupti.library, name, pPmSamplingObject=self._object, **fields)

    def _configure(self, chip: str, config: "ctypes.Array[Any]", interval: float) -> None:
        by_cycles = chip.startswith(CYCLE_TIMED_CHIPS)
        self._call(
            "SetConfig",
            until="hwBufferAppendMode",  # which CUPTI 12.6 refuses
            configSize=len(config),
            pConfig=ctypes.addressof(config),
            hardwareBufferSize=HARDWARE_BUFFER,
            samplingInterval=round(interval * (CYCLES_PER_SECOND if by_cycles else 1e9)),
            triggerMode=BY_CYCLES if by_cycles else BY_TIME,
        )
        self._memory = mmap.mmap(-1, self._image_size(MOST_SAMPLES))  # untouched pages cost nothing
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._interval, self._drained_at = interval, time.monotonic()

    def _image_size(self, samples: int) -> int:
        names = {"pMetricNames": self._names, "numMetrics": len(self._names)}
        return int(self._call("GetCounterDataSize", **names, maxSamples=samples).counterDataSize)

    def _decode(self) -> tuple[dict[str, Any], int, int]:
        """Returns the image, and how many of its samples are complete, and how many begun."""
        now = time.monotonic()
        expected = (now - self._drained_at) / self._interval * HEADROOM + SPARE_SAMPLES
        size, self._drained_at = self._image_size(min(round(expected), MOST_SAMPLES)), now
        self._call("CounterDataImageInitialize", counterDataSize=size, pCounterData=self._address)
        image = {"pCounterDataImage": self._address, "counterDataImageSize": size}
        self._call("DecodeData", **image)
        found = call(self._cupti.library, "cuptiPmSamplingGetCounterDataInfo", **image)
        return image, found.numCompletedSamples, found.numPopulatedSamples

    def _monotonic(self, start: int, end: int) -> tuple[float, float]:
        """Samples have Unix times. If that clock steps, so does the first sample to follow it."""
        if self._last_end is not None and start != self._last_end:
            offset = unix_offset_ns()
            step = offset - self._offset
            if abs(start - step - self._last_end) < abs(start - self._last_end) and (
                abs(step) > end - start
            ):
                self._offset = offset
        return (start - self._offset) / 1e9, (end - self._offset) / 1e9

    def drain(self, keep: bool = True) -> list[Sample]:
        """The very first sample has a false start, and some after a loss have no length."""
        image, count, begun = self._decode()
        library, info = self._cupti.library, "cuptiPmSamplingCounterDataGetSampleInfo"
        times = Call(library, info, pPmSamplingObject=self._object, **image)
        evaluate = Call(
            library,
            "cuptiProfilerHostEvaluateToGpuValues",
            pHostObject=self._host,
            **image,
            ppMetricNames=self._names,
            numMetrics=len(self._names),
            pMetricValues=ctypes.addressof(self._values),
        )
        samples, early_parts = [], self._early_parts

        def values(index: int) -> list[float]:
            evaluate.params.rangeIndex = index
            evaluate()
            found = self._values[:]
            for at in self._sums if index < len(early_parts) else ():
                found[at] += 0 if math.isnan(early_parts[index][at]) else early_parts[index][at]
            return found

        for index in range(count if keep else min(count, 1)):
            times.params.sampleIndex = index
            start, end = times().startTimestamp, times.params.endTimestamp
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
            self._object = self._call("Enable", deviceIndex=index).pPmSamplingObject
            try:
                self._configure(chip, config, interval)
                self._call("Start")
                yield self
            finally:
                for function in ("Stop", "Disable"):
                    with contextlib.suppress(VendorError):
                        self._call(function)
