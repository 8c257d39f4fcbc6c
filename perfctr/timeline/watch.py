"""Samples GPUs from the launcher, while something else runs."""

import math
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from queue import SimpleQueue

from perfctr import __version__
from perfctr.analysis import notices
from perfctr.groups.evaluate import Evaluator
from perfctr.model.result import GpuInfo, Result, Row
from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import find_nvml
from perfctr.nvidia.nvml import open_cards
from perfctr.nvidia.sampling import Sampler
from perfctr.sources.sensors import Line, Poller
from perfctr.timeline.counters import LOST
from perfctr.timeline.plan import Plan
from perfctr.timeline.track import Track

LONGEST_SAMPLE = 10e-3  # stopping drops the sample under way, so long rows are made of short ones
PATIENCE = 2.0


class Watch:
    """Calls `on_rows` from `tick`, and as `running` ends."""

    def __init__(
        self, plan: Plan, interval: float | None, on_rows: Callable[[list[Row]], None]
    ) -> None:
        self._plan, self._on_rows = plan, on_rows
        self._evaluator = Evaluator(plan.groups, plan.present)
        self._tracks = [
            Track(gpu, self._evaluator, plan.counters.get(gpu.index, []), interval)
            for gpu in plan.gpus
        ]
        interval = interval or LONGEST_SAMPLE
        self._sample_length = interval / math.ceil(interval / LONGEST_SAMPLE - 1e-9)
        self._samplers: dict[Track, Sampler] = {}
        self._lines: SimpleQueue[Line] = SimpleQueue()
        self._on_card: dict[str, list[Track]] = {}
        self.origin = math.nan
        self._started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self.failures: list[VendorError] = []

    def _start_poller(self, stack: ExitStack) -> None:
        cards = []
        for card in open_cards(find_nvml()):
            names = {card.uuid, *card.mig_uuids()}
            if tracks := [track for track in self._tracks if track.gpu.uuid in names]:
                self._on_card[card.uuid] = tracks
                cards.append(card)
        if not cards:
            raise VendorError("nvmlDeviceGetUUID", detail="NVML does not show the chosen GPUs")
        stack.enter_context(Poller(cards, self._plan.groups, self._lines.put).running())

    def _start_samplers(self, stack: ExitStack) -> None:
        Driver(self._plan.libraries.driver.path or "")
        cupti = Cupti(self._plan.libraries.cupti.path or "")
        for track in self._tracks:
            if counters := self._plan.counters.get(track.gpu.index):
                started = Sampler(cupti, counters).running(track.gpu.index, self._sample_length)
                self._samplers[track] = stack.enter_context(started)
        for track, sampler in self._samplers.items():
            deadline = time.monotonic() + PATIENCE
            while not (samples := sampler.drain()):
                if time.monotonic() > deadline:
                    raise VendorError("cuptiPmSamplingDecodeData", detail="no sample came")
                time.sleep(self._sample_length)
            track.begin(samples[-1].end)

    def _drain(self) -> None:
        """A sampler that fails is given up, and its rows end."""
        for track, sampler in list(self._samplers.items()):
            try:
                for sample in sampler.drain():
                    track.add(sample)
            except VendorError as failure:
                self.failures.append(failure)
                del self._samplers[track]

    def _emit(self, now: float) -> None:
        while not self._lines.empty():
            line = self._lines.get()
            for track in self._on_card[line["uuid"]]:
                track.log.add(line)
        rows = [row for track in self._tracks for row in track.rows(now, self.origin)]
        self._on_rows(sorted(rows, key=lambda row: row.start))

    def _advance(self) -> float:
        self._drain()
        now = time.monotonic()
        for track in self._tracks:
            if not self._plan.counters.get(track.gpu.index):
                track.advance(now)
        return now

    def tick(self) -> None:
        self._emit(self._advance())

    @contextmanager
    def running(self, limit: float = math.inf) -> Iterator[None]:
        """Measures until the block ends, or for `limit` seconds."""
        with ExitStack() as stack:
            try:
                if any(group.sensor_names for group in self._plan.groups):
                    self._start_poller(stack)
                if any(self._plan.counters.values()):
                    self._start_samplers(stack)
            except VendorError as failure:
                raise self._plan.refusal(failure) from None
            for track in set(self._tracks) - set(self._samplers):
                track.begin(time.monotonic())
            self.origin = min(track.began for track in self._tracks)
            for track in self._tracks:
                track.until = track.began + limit
            yield
            ended = self._advance()
            while time.monotonic() < ended + PATIENCE and any(
                track.reached < min(ended, track.until - self._sample_length / 2)
                for track in self._samplers
            ):
                time.sleep(self._sample_length / 2)
                self._drain()
        self._emit(math.inf)

    def result(self) -> Result:
        result = Result(host=socket.gethostname(), started=self._started)
        for track in self._tracks:
            gpu, (region, sensors) = track.gpu, track.total()
            result.regions.append(region)
            sensor = sensors.describe(gpu.name) if sensors else None
            result.gpus.append(GpuInfo(gpu.index, gpu.name, gpu.uuid, gpu.chip, sensor))
            if sensors:
                result.warnings += notices.about_sensors(gpu.index, sensors, None)
            if track.lost_samples:
                result.warnings.append(f"GPU {gpu.index}: {LOST}.")
        result.warnings += [f"sampling ended early: {failure}." for failure in self.failures]
        result.partial = bool(self.failures)
        result.groups = list(self._evaluator.infos.values())
        cupti = self._plan.survey.cupti_version
        result.versions = {"perfctr": __version__, **({"cupti": cupti} if cupti else {})}
        return result
