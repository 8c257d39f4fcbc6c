"""perfctr [-g GROUP] PROGRAM"""

import argparse
import gc
import shutil
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from perfctr.cli.attempts import first_attempt, next_attempt
from perfctr.cli.console import say
from perfctr.cli.ending import finishing
from perfctr.cli.interim import reporting
from perfctr.cli.options import selection
from perfctr.cli.outputs import check_outputs, draws_roofline
from perfctr.groups.library import find_groups, unknown_joint_names
from perfctr.launch.launch import Launch, execute
from perfctr.launch.plan import Plan, Request, make_plan
from perfctr.launch.process import check_program
from perfctr.model.errors import CannotMeasure, PerfctrError, UsageError
from perfctr.recording.folder import RunFolder
from perfctr.recording.ranks import find_rank
from perfctr.report.files import write
from perfctr.report.text import in_words

NO_ROOFLINE = "a roofline needs all flops, which --counting utilization lacks. Leave one out."


def _is_one_of_several_ranks() -> bool:
    rank = find_rank()
    return bool(rank and rank.has_peers)


def _speaks_for_the_job() -> bool:
    """Of a job's ranks, only the first repeats what all of them would say."""
    rank = find_rank()
    return not (rank and rank.number)


def _confirm_permission(plan: Plan) -> None:
    """Where a refusal looks likely, find out before the program starts."""
    from perfctr.diagnose.facts import gather

    facts = gather()
    if not (facts.denied or facts.gvisor or facts.wsl):
        return
    from perfctr.selfcheck.selftest import run_selftest

    gpu = plan.survey.gpus[(plan.request.gpus or [0])[0]]
    failure = run_selftest(plan.libraries, plan.survey, gpu).failure
    if failure and not (failure.busy and _is_one_of_several_ranks()):
        raise plan.refusal(failure)


def _report(plan: Plan, folder: RunFolder, options: argparse.Namespace) -> int:
    from perfctr.analysis.result.build import build_result
    from perfctr.cli.deliver import deliver
    from perfctr.cli.terminal import progress

    gc.set_threshold(100_000)  # many regions are millions of objects, which all stay alive
    with progress("working out the result"):
        outcome = build_result(folder, plan.explain)
    deliver(outcome.result, options)
    for path in outcome.files:
        try:
            write(outcome.result, Path(path))
        except PerfctrError as error:
            say(f"the program's WRITE_FILE marker failed: {error}")
    # Ranks that share a GPU cannot all count. A failing status would make mpirun end the others.
    counts = (value for region in outcome.result.per_rank for value in region.events.values())
    excused = _is_one_of_several_ranks() or any(value.value for value in counts)
    failures = [failure for failure in outcome.failures if not (failure.busy and excused)]
    failed = CannotMeasure.status if failures and plan.request.needs_gpu else 0
    return outcome.result.exit_status or failed


def _request(options: argparse.Namespace, groups: list[str]) -> Request:
    request = Request(options.command, find_groups(groups), options.gpus, options.replay)
    request.pauses, request.peer_kernels = options.pauses, options.peer_kernel
    request.counting, request.comm, request.rest = options.counting, options.comm, options.rest
    request.for_a_trace = any(path.suffix.lower() == ".trace" for path in options.output)
    if options.overhead is not None:
        request.overhead = options.overhead
    request.selection = selection(options)
    return request


def _announce(plan: Plan, options: argparse.Namespace) -> None:
    rank = find_rank()
    if plan.request.needs_counters and _speaks_for_the_job():
        say(plan.summary())
    if len(plan.steps) > 1 and rank and rank.of and not rank.number:
        say(
            "--replay starts each rank anew, which MPI refuses. For MPI, put perfctr before mpirun."
        )
    for path in options.shared_output:
        say(f"every rank may be writing {path}. Put %r in the name.")
    for line in unknown_joint_names(plan.request.groups):
        say(line)
    for line in plan.details(options.verbose):
        say(line)


def _with_caches(request: Request) -> Plan | None:
    """They let verdicts name L1 and L2, but are not worth counting by windows."""
    if request.counting in ("auto", "continuous") and request.needs_counters and not request.replay:
        with suppress(PerfctrError):
            groups = [*request.groups, *find_groups(["CACHES"])]
            plan = make_plan(replace(request, groups=groups), may_fork=True)
            return None if plan.why_windows else plan
    return None


def _plan(options: argparse.Namespace, groups: list[str], counting: str | None = None) -> Plan:
    request = _request(options, groups)
    request.counting = counting or request.counting
    if request.counting == "utilization" and draws_roofline(options.output):
        raise UsageError(NO_ROOFLINE)
    check_outputs(options.output, request.groups)
    check_program(request.command[0])
    plan = (None if options.group else _with_caches(request)) or make_plan(request, may_fork=True)
    if plan.request.needs_counters:
        _confirm_permission(plan)
    return plan


def _record(plan: Plan, options: argparse.Namespace, later: ExitStack) -> RunFolder:
    _announce(plan, options)
    folder = plan.create_folder()
    launch = Launch(announce=say, helpers=reporting(folder, options.output, options))
    launch.preloaded = ("perfctr.cli.deliver", "perfctr.report.tables")
    try:
        execute(plan, folder, launch, later)
    except PerfctrError:
        later.close()
        shutil.rmtree(folder.path, ignore_errors=True)
        raise
    return folder


def _record_the_most(options: argparse.Namespace, later: ExitStack) -> tuple[Plan, RunFolder]:
    """With no -g, it asks for less until the machine allows it, and says what was refused."""
    attempt = first_attempt(options)
    refusal: CannotMeasure | None = None
    while True:
        plan = None
        try:
            plan = _plan(options, attempt.groups, attempt.counting)
            if refusal and _speaks_for_the_job():
                how = ", with --counting utilization" * (attempt.counting != options.counting)
                say(f"{refusal}\nMeasuring {in_words(attempt.main_groups)} instead{how}.")
            return plan, _record(plan, options, later)
        except CannotMeasure as error:
            if not (lesser := next_attempt(attempt, error, bool(plan), options)):
                raise
            attempt, refusal = lesser, error if plan or not refusal else refusal


def main(options: argparse.Namespace) -> int:
    with ExitStack() as later:  # the sampler ends while the result is worked out
        if options.group:
            plan = _plan(options, options.group)
            folder = _record(plan, options, later)
        else:
            plan, folder = _record_the_most(options, later)
        with finishing(folder), later:
            return _report(plan, folder, options)
