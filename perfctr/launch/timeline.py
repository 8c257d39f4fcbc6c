"""Records a timeline of whole GPUs, and folds it into rows as it goes."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from perfctr.analysis.timeline.fold import TimelineFold
from perfctr.analysis.timeline.track import Stretch
from perfctr.analysis.timeline.values import TimelineValues
from perfctr.launch.sampler import Sampling
from perfctr.launch.timeline_plan import TimelinePlan
from perfctr.model.result import GpuInfo, Row
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import find_nvml
from perfctr.nvidia.nvml import open_cards
from perfctr.recording.folder import POWER, RunFolder, Timeline
from perfctr.recording.mailbox import Order, hex_digits
from perfctr.recording.sensors import LogWriter
from perfctr.sources.sensors import Poller

LONGEST_SAMPLE = 10e-3  # stopping drops the sample under way, so long rows are made of short ones
FOLD_PERIOD = 0.1
SAVE_PERIOD = 30.0  # the checkpoint has every row that is kept


class Watch:
    """`on_rows` is called from a thread, and last from `finish`. With None, rows are only kept."""

    def __init__(
        self,
        plan: TimelinePlan,
        folder: RunFolder,
        timeline: Timeline,
        on_rows: Callable[[list[Row]], None] | None,
    ) -> None:
        self._plan, self._folder, self._timeline, self._on_rows = plan, folder, timeline, on_rows
        self._done, self._save_due = threading.Event(), time.monotonic() + SAVE_PERIOD
        self.follow: Callable[[int], None] = lambda pid: None  # as in Sampling

    def _polling(self) -> contextlib.AbstractContextManager[None]:
        uuids = {gpu.uuid for gpu in self._plan.gpus}
        cards = [c for c in open_cards(find_nvml()) if uuids & {c.uuid, *c.mig_uuids()}]
        if not cards:
            raise VendorError("nvmlDeviceGetUUID", detail="NVML does not show the chosen GPUs")
        return Poller(
            cards, self._plan.groups, LogWriter(self._folder.path / POWER).write
        ).running()

    def _start_sampler(self, stack: contextlib.ExitStack) -> None:
        counters, interval = self._timeline.counters, self._timeline.interval or LONGEST_SAMPLE
        period = interval / math.ceil(interval / LONGEST_SAMPLE - 1e-9)
        order = Order(counters, period, chips={}, with_opcodes=False)
        sampling = Sampling(self._folder.mailbox, order, self._plan.libraries.cupti.path or "")
        self.follow = stack.enter_context(sampling.running()).follow
        if failure := sampling.start_now(list(counters)):
            raise failure

    def _began(self, gpu: GpuInfo) -> float:
        name = hex_digits(gpu.uuid)
        if counters := self._timeline.counters.get(name):
            return self._folder.mailbox.sampled_until(name, len(counters))
        return time.monotonic()

    def _emit(
        self, batches: Iterator[list[tuple[GpuInfo, Stretch]]], values: TimelineValues
    ) -> None:
        for rows in batches:
            if self._on_rows:
                self._on_rows([values.row(*row) for row in rows])
            if time.monotonic() > self._save_due:
                self.fold.save()
                self._save_due = time.monotonic() + SAVE_PERIOD

    def _keep_folding(self) -> None:
        while not self._done.wait(FOLD_PERIOD):
            self._emit(self.fold.advance(time.monotonic()), self._values)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        timeline = self._timeline
        with contextlib.ExitStack() as stack:
            try:
                if any(group.sensor_names for group in self._plan.groups):
                    stack.enter_context(self._polling())
                if timeline.counters:
                    self._start_sampler(stack)
            except VendorError as failure:
                raise self._plan.refusal(failure) from None
            timeline.began = list(map(self._began, timeline.gpus))
            self._folder.save_if_possible()
            self.fold = TimelineFold(self._folder, timeline, streaming=bool(self._on_rows))
            self._values = TimelineValues(self.fold)
            self._folding = threading.Thread(target=self._keep_folding, daemon=True)
            self._folding.start()
            try:
                yield
            finally:
                timeline.ended = time.monotonic()
                self._done.set()
                self._folder.save_if_possible()

    def finish(self) -> None:
        self._folding.join()
        self._save_due = math.inf
        self._emit(self.fold.finish(), self._values)
