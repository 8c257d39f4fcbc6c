"""CUPTI's PM sampling: a whole GPU's hardware counters at intervals, with no CUDA context."""

import contextlib
import ctypes
import math
import mmap
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from _perfctr import vendor

from perfctr.groups.counters import Terms, parts_of
from perfctr.nvidia.calls import Call, call
from perfctr.nvidia.clock import unix_offset_ns
from perfctr.nvidia.cupti import SAMPLING, Cupti
from perfctr.nvidia.evaluation import Evaluator
from perfctr.nvidia.failure import SAMPLER_CLOCK, VendorError

HARDWARE_BUFFER = 64 << 20
# Samples that do not fit the image are lost, so a drain needs room for those that come meanwhile.
# Each new image spoils a sample, so one serves for as many drains as it has room for.
FEWEST_SAMPLES, MOST_SAMPLES, HEADROOM = 800, 6000, 2
LEAST_SPARE, MOST_SPARE = 0.01, 0.5  # seconds more, which double whenever an image is full
# A sampler that alone is held up for so many seconds is replaced. So the whole job was suspended,
# and its idle samples are not worth a large image, which takes 0.3 GB.
SUSPENDED = 15.0
BY_CYCLES = vendor.CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
BY_TIME = vendor.CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL
KEEP_LATEST = vendor.CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST
IMAGE_FULL = vendor.CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
CYCLE_TIMED_CHIPS = ("TU", "GA100")
CYCLES_PER_SECOND = 1.4e9  # roughly: each sample has its own timestamps
# In periods. A longer sample follows a loss: it spans all of that, with one period's counts.
LONGEST_BY_TIME, LONGEST_BY_CYCLES = 1.5, 8
FEW_EVENTS = 10_000  # in a sample. So many sectors of L2 are the traffic of an idle card
SEVERAL = 3  # samples. CUPTI garbles the times of one now and then, which is no loss to speak of
# Seconds by which samples may seem to lie before their start or in the future. The analysis finds
# an offset of up to twice as much, and would give work to the wrong regions beyond that.
MOST_OFFSET = 4e-3


class Sample(NamedTuple):
    start: float  # on the monotonic clock
    end: float
    values: list[float]


@dataclass
class Batch:
    """What one drain gave."""

    samples: list[Sample] = field(default_factory=list)
    lost: bool = False  # some samples before or among them were
    seconds: float = 0  # that the drain took
    decoding: float = 0  # the part of that which follows the GPU's work, whatever the period


def available_counters(cupti: Cupti, index: int) -> "ctypes.Array[Any] | None":
    """The image of the counters that a card may sample. From 13.3 on, CUPTI takes others too unless
    it is given this, and they read NaN. There is none while the counters are in use."""
    if tuple(map(int, cupti.version().split("."))) < (13, 3):
        return None
    with contextlib.suppress(VendorError):
        ask = partial(call, cupti.library, "cuptiPmSamplingGetCounterAvailability")
        size = ask(deviceIndex=index).counterAvailabilityImageSize
        image = ctypes.create_string_buffer(size)
        room = {"counterAvailabilityImageSize": size}
        ask(deviceIndex=index, pCounterAvailabilityImage=ctypes.addressof(image), **room)
        return image if size else None
    return None


def _product(term: list[str | float], read: dict[str, float]) -> float:
    """A share of no cycles is NaN, and stands for nothing. So does a ratio beside a few events, as
    its own counters move in steps."""
    factors = {part: read[part] if isinstance(part, str) else part for part in term}
    product = math.prod(factors.values()) if all(factors.values()) else 0
    if math.isnan(product):
        counts = (own for part, own in factors.items() if not str(part).endswith(".ratio"))
        return 0 if abs(math.prod(counts)) < FEW_EVENTS else product
    return product


class Sampler:
    """Those of the `counters` that are `computed` are worked out from others, in each sample."""

    def __init__(
        self, cupti: Cupti, counters: Sequence[str], computed: dict[str, Terms] | None = None
    ) -> None:
        self._evaluator = Evaluator(parts_of(counters, computed or {}))
        self._cupti, self._counters = cupti, self._evaluator.counters
        terms = [(computed or {}).get(name, [[name]]) for name in counters]
        # Most are read as they are, and these have their places among the evaluator's.
        self._terms = [
            self._counters.index(str(own[0][0])) if len(own) == len(own[0]) == 1 else own
            for own in terms
        ]
        self._host = self._object = self._room = self._size = 0
        self._taken = 0  # of the image's samples
        self._offset = unix_offset_ns()
        self._last_end: int | None = None
        self._interval = self._started_at = self._drained_at = 0.0
        self._spare = LEAST_SPARE
        # An image often ends with part of a sample, such as most TPCs' counts. The next image then
        # has only the rest, and calls that sample complete.
        self._early_parts: list[list[float]] = []
        self._sums = [at for at, name in enumerate(counters) if name.endswith(".sum")]

    def _call(self, function: str, **fields: Any) -> Any:
        name = f"cuptiPmSampling{function}"
        return call(self._cupti.library, name, pPmSamplingObject=self._object, **fields)

    def _configure(self, interval: float) -> None:
        """Turing and CUPTI 12.6 cannot keep the latest samples. An overflow is an error there."""
        settings = {
            "configSize": len(self._config),
            "pConfig": ctypes.addressof(self._config),
            "hardwareBufferSize": HARDWARE_BUFFER,
            "samplingInterval": round(interval * (CYCLES_PER_SECOND if self._by_cycles else 1e9)),
            "triggerMode": BY_CYCLES if self._by_cycles else BY_TIME,
        }
        if self._can_keep_latest:
            self._call("SetConfig", **settings, hwBufferAppendMode=KEEP_LATEST)
        else:
            self._call("SetConfig", until="hwBufferAppendMode", **settings)
        self._resize_image(MOST_SAMPLES)  # untouched pages cost nothing
        self._memory = mmap.mmap(-1, self._size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._interval, self._drained_at = interval, time.monotonic()
        self._started_at = self._drained_at
        self._last_end, self._early_parts, self._offset = None, [], unix_offset_ns()

    def _resize_image(self, samples: int) -> None:
        """CUPTI lays out each image for the number of samples that it was last asked about."""
        names = {"pMetricNames": self._evaluator.names, "numMetrics": len(self._counters)}
        found = self._call("GetCounterDataSize", **names, maxSamples=samples)
        self._room, self._size = samples, found.counterDataSize
        self._taken = samples

    def _image_with_room(self, now: float) -> dict[str, Any]:
        since, self._drained_at = now - self._drained_at, now
        most = FEWEST_SAMPLES if since > SUSPENDED else MOST_SAMPLES
        needed = min(math.ceil((since * HEADROOM + self._spare) / self._interval), most)
        if self._taken + needed > self._room:
            if (room := max(needed, FEWEST_SAMPLES)) != self._room:
                self._resize_image(room)
                if room == FEWEST_SAMPLES:  # it was larger to catch up after a stall
                    self._memory.madvise(mmap.MADV_DONTNEED)
            memory = {"counterDataSize": self._size, "pCounterData": self._address}
            self._call("CounterDataImageInitialize", **memory)
            self._taken = 0
        return {"pCounterDataImage": self._address, "counterDataImageSize": self._size}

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

    def _check_clock(self, times: Call, count: int) -> None:
        """By the image's first two and last two samples, as the times of one may be garbled."""
        ends = []
        for index in (0, 1, count - 2, count - 1):
            times.params.sampleIndex = index
            ends.append((times().endTimestamp - self._offset) / 1e9)
        newest = min(ends[3], ends[2] + self._interval)
        early, late = self._started_at - max(ends[:2]), newest - time.monotonic()
        if max(early, late) > MOST_OFFSET:
            off = f"{1e3 * max(early, late):.0f} ms {'early' if early > 0 else 'late'}"
            raise VendorError(SAMPLER_CLOCK, detail=f"at least {off}")

    def _computed(self, values: list[float]) -> list[float]:
        read = dict(zip(self._counters, values, strict=True))
        return [
            values[own] if isinstance(own, int) else sum(_product(term, read) for term in own)
            for own in self._terms
        ]

    def _read(self, image: dict[str, Any], keep: bool) -> Batch:
        """The very first sample has a false start, and some after a loss have no length."""
        library, info = self._cupti.library, "cuptiPmSamplingCounterDataGetSampleInfo"
        found = call(library, "cuptiPmSamplingGetCounterDataInfo", **image)
        times = Call(library, info, pPmSamplingObject=self._object, **image)
        self._evaluator.open(library, self._host, image)
        batch, first, count = Batch(), self._taken, found.numCompletedSamples
        early_parts = [] if first else self._early_parts
        longest = self._interval * 1e9 * (LONGEST_BY_CYCLES if self._by_cycles else LONGEST_BY_TIME)

        def values(index: int, time: float = -math.inf) -> list[float]:
            own = self._computed(self._evaluator.values(index, time))
            for at in self._sums if index < len(early_parts) and not batch.lost else ():
                own[at] += 0 if math.isnan(early_parts[index][at]) else early_parts[index][at]
            return own

        for index in range(first, count) if keep else range(first, count)[-1:]:
            times.params.sampleIndex = index
            start, end = times().startTimestamp, times.params.endTimestamp
            if keep and self._last_end is not None:
                batch.lost |= end - self._last_end > SEVERAL * longest
                if 0 < end - start < longest:
                    began, ended = self._monotonic(start, end)
                    batch.samples.append(Sample(began, ended, values(index, ended)))
            if end > start or self._last_end is None:
                self._last_end = end
        if count > 1:
            self._check_clock(times, count)
        self._early_parts = [values(index) for index in range(count, found.numPopulatedSamples)]
        self._taken = count or self._room
        return batch

    def drain(self, keep: bool = True) -> Batch:
        began = time.monotonic()
        image = self._image_with_room(began)
        decoding = time.monotonic()
        if self._call("DecodeData", **image).decodeStopReason == IMAGE_FULL:
            self._spare = min(2 * self._spare, MOST_SPARE)
        decoded = time.monotonic()
        batch = self._read(image, keep)
        batch.seconds, batch.decoding = time.monotonic() - began, decoded - decoding
        return batch

    @contextlib.contextmanager
    def prepared(self, index: int) -> Iterator["Sampler"]:
        """For that GPU. The driver must be initialised, and the counters must fit one pass."""
        cupti, chip = self._cupti, self._cupti.chip_of(index)
        self._index, self._by_cycles = index, chip.startswith(CYCLE_TIMED_CHIPS)
        self._can_keep_latest = not chip.startswith("TU") and cupti.version() != "12.6"
        available = available_counters(cupti, index)
        with cupti.host(chip, SAMPLING, available) as self._host:
            self._config = cupti.configure(self._host, self._counters)
            yield self

    @contextlib.contextmanager
    def running(self, interval: float) -> Iterator[None]:
        """Only disabling it clears an error, or lets it take another interval."""
        self._object = 0
        self._object = self._call("Enable", deviceIndex=self._index).pPmSamplingObject
        try:
            self._configure(interval)
            self._call("Start")
            yield
        finally:
            with contextlib.suppress(VendorError):
                self._call("Stop")
            try:
                self._call("Disable")
            except VendorError:  # or it would hold the counters for good
                self._call("Disable")
