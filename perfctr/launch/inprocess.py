"""perfctr.measure(): a measurement inside the calling process, with no launcher."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import perfctr
from perfctr import marker
from perfctr.analysis.result.build import build_result
from perfctr.groups.library import find_groups
from perfctr.installed import LIBRARY, MAX_GPUS
from perfctr.launch import block, workers
from perfctr.launch.launch import helping
from perfctr.launch.plan import DEFAULT_OVERHEAD, Request, make_plan
from perfctr.launch.site import _perfctr_memory, _perfctr_operators
from perfctr.launch.supervisor import Supervisor
from perfctr.launch.upkeep import vanished
from perfctr.model.errors import CannotMeasure, UsageError
from perfctr.recording.folder import RunFolder
from perfctr.recording.selection import Selection, tool_variables
from perfctr.report.public import Result


class measure:
    """Measures the regions marked inside a `with` block, and the whole block as `total`.

        with perfctr.measure("MEM") as run:
            ...
        run.result["step"]["dram_read_bytes"].value

    `groups` are as for -g, `gpus` as for -G, and the rest as the options of their names.
    `overhead` is a fraction: 0.02 is 2%.
    Entering raises PerfctrError if they cannot be measured here.
    """

    def __init__(
        self,
        *groups: str | os.PathLike[str] | Iterable[str],
        gpus: int | Iterable[int] | None = None,
        overhead: float = DEFAULT_OVERHEAD,
        pauses: bool = False,
        counting: str = "auto",
        kernels: bool = False,
        ops: bool = False,
        lines: bool = False,
    ) -> None:
        lists = ([group] if isinstance(group, str | os.PathLike) else group for group in groups)
        names = [os.fspath(name) for listed in lists for name in listed]
        chosen = None if gpus is None else [gpus] if isinstance(gpus, int) else list(gpus)
        if chosen is not None and (not chosen or not set(chosen) <= set(range(MAX_GPUS))):
            raise UsageError(f"gpus={chosen} must be CUDA ordinals, such as [0, 1].")
        if isinstance(overhead, str) or not 0 <= overhead <= 100:
            raise UsageError(f"overhead={overhead} must be a fraction of run time, such as 0.02.")
        command = [sys.executable, *sys.argv]
        found = find_groups(names or ["TIME"])
        self._request = Request(
            command, found, chosen, overhead=overhead, pauses=pauses, counting=counting
        )
        self._request.selection = Selection(
            kernels=bool(kernels or ops), operators=bool(ops), lines=bool(lines)
        )
        self._result: Result | None = None
        self._stack = ExitStack()

    @property
    def result(self) -> Result:
        if self._result is None:
            raise UsageError("the result is ready once the `with` block has ended.")
        return self._result

    def __enter__(self) -> measure:
        workers.leave()
        if marker._library is not None:
            raise UsageError(
                "this process is being measured already. perfctr.measure() cannot be nested, "
                "or run under the perfctr command."
            )
        self._result = None
        self._request.captures_told = "torch" in sys.modules
        if self._request.selection.operators and "torch" not in sys.modules:
            raise UsageError("ops=True follows PyTorch's operators. Import torch before the block.")
        try:
            plan = make_plan(self._request)
        except (UsageError, CannotMeasure) as error:
            raise type(error)(block.as_arguments(str(error))) from None
        plan.warnings += workers.warnings()
        with ExitStack() as stack:
            folder = plan.create_folder()
            stack.callback(shutil.rmtree, folder.path, ignore_errors=True)
            self._plan, self._folder, self._pid = plan, folder, os.getpid()
            self._supervisor = stack.enter_context(Supervisor(folder, _warn).running())
            later = stack.enter_context(ExitStack())
            self._running = stack.enter_context(ExitStack())
            self._running.enter_context(helping(plan, folder, 0, self._supervisor, later))
            self._running.enter_context(_recording(folder, self._request.needs_memory))
            self._running.enter_context(
                workers.inherited(_for_workers(folder, self._request.selection))
            )
            if self._request.selection.operators:
                self._running.enter_context(_perfctr_operators.follow(str(LIBRARY)))
            # Once Python is being finalized, the helpers' threads could no longer be waited for.
            atexit.register(self._abandon)
            stack.callback(atexit.unregister, self._abandon)
            self._stack = stack.pop_all()
        return self

    def _abandon(self) -> None:
        """The block is still open at exit, as in a generator, so nobody can ask for its result."""
        if os.getpid() == self._pid:
            self._pid = 0
            self._stack.close()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if os.getpid() != self._pid:  # it was abandoned, or the folder is a parent's
            return
        with self._stack:
            self._running.close()
            self._supervisor.check_folder()
            if not self._folder.exists():
                raise CannotMeasure(vanished(self._folder))
            self._folder.manifest.statuses.append(0)  # it ended in good order
            result = build_result(self._folder, self._plan.explain).result
        self._result = block.of_block(result)

    def __str__(self) -> str:
        return repr(self) if self._result is None else str(self._result)


@contextmanager
def measure_the_most(groups: Sequence[str]) -> Iterator[measure]:
    """With no groups: ROOFLINE and ENERGY, less what this machine refuses, and TIME."""
    lesser = [["ROOFLINE", "ENERGY"], ["ENERGY"], ["ROOFLINE"], []]
    choices = [groups] if groups else [["TIME", *names] for names in lesser]
    refusal = None
    with ExitStack() as stack:
        for names in choices:
            try:
                run = stack.enter_context(measure(*names))
                break
            except CannotMeasure as error:
                if names is choices[-1]:
                    raise
                refusal = refusal or error
        if refusal:
            message = f"perfctr: {refusal}\nMeasuring {' and '.join(names)} instead."
            print(message, file=sys.stderr)
        yield run


def _warn(message: str) -> None:
    warnings.warn(f"perfctr: {message}", RuntimeWarning, stacklevel=1)


def _for_workers(folder: RunFolder, selection: Selection) -> dict[str, str]:
    tools = ["PERFCTR_LIBRARY", "CUDA_INJECTION64_PATH", *tool_variables(selection)]
    return {"PERFCTR_RUN": str(folder.step(0)), **dict.fromkeys(tools, str(LIBRARY))}


@contextmanager
def _telling_captures(tell: Callable[[bool], None]) -> Iterator[None]:
    """A marker's event would break a capture, and without CUPTI's callbacks only PyTorch knows."""
    if not (graph := getattr(sys.modules.get("torch.cuda"), "CUDAGraph", None)):
        yield
        return
    begin, end = graph.capture_begin, graph.capture_end

    def capture_begin(*args: Any, **kwargs: Any) -> None:
        tell(True)
        try:
            begin(*args, **kwargs)
        except BaseException:
            tell(False)
            raise

    def capture_end(*args: Any, **kwargs: Any) -> None:
        try:
            end(*args, **kwargs)
        finally:
            tell(False)

    graph.capture_begin, graph.capture_end = capture_begin, capture_end
    try:
        yield
    finally:
        graph.capture_begin, graph.capture_end = begin, end


@contextmanager
def _recording(folder: RunFolder, with_memory: bool) -> Iterator[None]:
    library = marker._open_library()
    if library.perfctr_recording_begin(os.fsencode(folder.step(0))):
        raise UsageError("another thread is measuring this process. Use one perfctr.measure().")
    marker._use(
        _perfctr_memory.WithReadings(library) if with_memory else library, str(folder.step(0))
    )
    perfctr._prepare_recent()
    try:
        with (
            _perfctr_memory.follow(library) if with_memory else ExitStack(),
            marker.region(block.MARKER),
            _telling_captures(library.perfctr_recording_capture),
        ):
            yield
    finally:
        marker._use(None)
        library.perfctr_recording_end()
