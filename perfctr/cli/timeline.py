"""perfctr -g GROUP -t INTERVAL PROGRAM, and perfctr -g GROUP -S DURATION"""

import argparse
import math
import os
import signal
import time
from collections.abc import Callable

from perfctr.cli.stream import Stream
from perfctr.errors import CannotMeasure
from perfctr.groups.library import find_groups
from perfctr.report import files
from perfctr.run.process import (
    FORWARDED,
    TICK,
    Process,
    check_program,
    inherited_environment,
    shell_status,
    signals_held,
)
from perfctr.timeline.plan import make_plan


def _listen(seconds: float, tick: Callable[[], None], stopped: Callable[[], bool]) -> None:
    """A signal ends it early, with a result."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and not stopped():
        if signal.sigtimedwait(FORWARDED, min(left, TICK)):
            return
        tick()


def main(options: argparse.Namespace) -> int:
    groups = find_groups(options.group)
    for path in options.output:
        files.check_output(path)
    if options.command:
        check_program(options.command[0])
    output, status = Stream(options), None
    plan, environment = make_plan(groups, options.gpus, options.timeline), inherited_environment()
    with signals_held() as mask:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        from perfctr.timeline.watch import Watch  # only now, as NumPy may start threads

        watch = Watch(plan, options.timeline, output.add)
        with watch.running(options.stethoscope or math.inf):
            if options.command:
                status = Process(options.command, environment, mask, {}).wait(watch.tick)
            else:
                _listen(options.stethoscope, watch.tick, lambda: output.reader_left)
    result = watch.result()
    result.command = options.command
    result.exit_status = None if status is None else shell_status(status)
    if options.stats:
        from perfctr.ranks.statistics import statistics

        result.statistics = statistics(result.regions, result.groups)
    output.finish(result)
    failed = CannotMeasure.status if watch.failures or output.problems else 0
    return result.exit_status or failed
