"""perfctr -g GROUP -t INTERVAL PROGRAM, and perfctr -g GROUP -S DURATION"""

import argparse
import contextlib
import math
import shutil
import signal
import time
from collections.abc import Callable

from perfctr.cli.console import say
from perfctr.cli.deliver import add_statistics
from perfctr.cli.options import selection
from perfctr.cli.outputs import check_outputs
from perfctr.cli.stream import Stream
from perfctr.groups.library import find_groups
from perfctr.launch.launch import spare_the_cores
from perfctr.launch.process import (
    FORWARDED,
    TICK,
    Process,
    check_program,
    inherited_environment,
    shell_status,
    signals_held,
)
from perfctr.model.errors import CannotMeasure
from perfctr.model.result import Result
from perfctr.timeline.marked import Marked
from perfctr.timeline.plan import Plan, make_plan


def _listen(seconds: float, tick: Callable[[], None], stopped: Callable[[], bool]) -> None:
    """A signal ends it early, with a result."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and not stopped():
        if signal.sigtimedwait(FORWARDED, min(left, TICK)):
            return
        tick()


def _measure(
    options: argparse.Namespace, plan: Plan, output: Stream, marked: Marked | None
) -> Result:
    environment, status = inherited_environment(), None
    environment = marked.environment(environment) if marked else environment
    with signals_held() as mask:
        spare_the_cores()
        from perfctr.timeline.watch import Watch  # only now, as NumPy may start threads

        watch = Watch(plan, options.timeline, output.add)
        with watch.running(options.stethoscope or math.inf):
            if options.command:
                process = Process(options.command, environment, mask, {})
                status = process.wait(watch.tick)
            else:
                _listen(options.stethoscope, watch.tick, lambda: output.reader_left)
    result = watch.result()
    output.problems += [f"sampling ended early: {failure}." for failure in watch.failures]
    if status is not None:
        result.command, result.exit_status = options.command, shell_status(status)
        result.partial |= status < 0 or process.interrupted
        if marked:
            marked.folder.record(status, process)
            marked.add_to(result, watch.origin)
    return result


def main(options: argparse.Namespace) -> int:
    groups, chosen = find_groups(options.group), selection(options)
    check_outputs(options.output, groups)
    if options.command:
        check_program(options.command[0])
    output, plan = Stream(options), make_plan(groups, options.gpus, options.timeline)
    marked = None if chosen.whole_run else Marked(options.command, options.gpus, chosen)
    with contextlib.ExitStack() as cleanup:
        if marked:
            cleanup.callback(shutil.rmtree, marked.folder.path, ignore_errors=True)
        result = _measure(options, plan, output, marked)
        add_statistics(result, options)
        output.finish(result)
        if marked and output.problems:
            cleanup.pop_all()
            say(f"the regions' times are kept. `perfctr report {marked.folder.path}` reads them.")
    return result.exit_status or (CannotMeasure.status if output.problems else 0)
