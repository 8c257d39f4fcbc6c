"""Everything that `--check-permissions` finds out."""

import os
from dataclasses import asdict
from typing import Any

from perfctr.diagnose.causes import Cause
from perfctr.diagnose.explain import explain
from perfctr.diagnose.facts import gather
from perfctr.groups.library import group_files, read_group
from perfctr.groups.model import MEMORY_NAMES, POWER_NAMES, STATE_NAMES, UTILIZATION_NAMES, Group
from perfctr.groups.utilization import served
from perfctr.model.errors import PerfctrError
from perfctr.nvidia import nvml
from perfctr.nvidia.catalog import Survey, fit_each, survey
from perfctr.nvidia.failure import UVM_TOOLS, VendorError
from perfctr.nvidia.gpm import NO_GPM, Gpm, gives_totals
from perfctr.nvidia.isolated import isolated
from perfctr.nvidia.libraries import Libraries, find_libraries, find_nvml, version_text
from perfctr.selfcheck.chips import self_tests
from perfctr.selfcheck.selftest import SelfTest, run_selftest


def survey_safely(libraries: Libraries) -> Survey:
    try:
        return isolated(survey, libraries)
    except VendorError as failure:
        return Survey(failure=failure)


def _group_states(
    libraries: Libraries, chip: str | None, timed: bool, sensors: set[str]
) -> dict[str, dict[str, Any]]:
    """`chip` is None unless counters can be read."""
    problems: dict[str, str | None] = {}
    counting: dict[str, Group] = {}
    for name, path in group_files().items():
        try:
            group = read_group(path)
        except PerfctrError as error:
            problems[name] = str(error)
            continue
        problems[name] = None
        lacking = group.sensor_names - sensors
        if (group.sensor_names or group.needs_paging) and not timed:
            problems[name] = "no GPU to measure"
        elif group.needs_paging and not os.access(UVM_TOOLS, os.R_OK | os.W_OK):
            problems[name] = f"{UVM_TOOLS} cannot be opened"
        elif lacking & MEMORY_NAMES:
            problems[name] = "NVML does not report the memory in use"
        elif lacking:
            problems[name] = "no power sensor" if lacking & POWER_NAMES else NO_GPM
        elif group.needs_counters and not chip:
            problems[name] = "counters cannot be read"
        elif group.needs_counters:
            counting[name] = group
    if chip:
        fits = isolated(fit_each, libraries, chip, list(counting.values()))
        for name, fit in zip(counting, fits, strict=True):
            problems[name] = str(fit) if isinstance(fit, Exception) else None
    return {name: {"works": not problem, "reason": problem} for name, problem in problems.items()}


def check(indices: list[int] | None) -> dict[str, Any]:
    """The report that --json prints. Each of the chosen GPUs, by default all, is tested."""
    libraries, nvml_search, facts = find_libraries(), find_nvml(), gather()
    found = survey_safely(libraries)
    found.require(indices)
    gpus = found.chosen(indices)

    causes: list[Cause] = []
    mig, can_estimate, sensors = False, False, set[str]()
    try:
        cards = nvml.open_cards(nvml_search)
        mig = any(card.mig_enabled() for card in cards)
        sensors |= STATE_NAMES | (UTILIZATION_NAMES if Gpm.open(cards[0]) else set())
        can_estimate = any(map(gives_totals, cards))
        if not mig and cards[0].used_memory() is not None:
            sensors |= MEMORY_NAMES
        cards[0].best_power_sensor()
        sensors |= POWER_NAMES
    except VendorError as problem:
        causes = [c for c in explain(problem, libraries, found) if c.key == "no_power"]

    tests: list[SelfTest] = []
    if libraries.cupti.path:
        tests = [run_selftest(libraries, found, gpu) for gpu in gpus]
    failures = [found.failure] if found.failure else [t.failure for t in tests if t.failure]
    causes = [c for failure in failures for c in explain(failure, libraries, found, mig)] + causes
    chip = gpus[0].chip if tests and not failures else None
    timed = any(test.timed for test in tests)
    cuda = libraries.cuda_version
    return {
        "ok": chip is not None,
        "driver": {
            "version": facts.driver_version or (nvml.driver_version() if sensors else None),
            "cuda": version_text(cuda) if cuda else None,
            "admin_only": facts.admin_only,
        },
        "gpus": [asdict(gpu) for gpu in found.gpus],
        "libraries": {
            "driver": asdict(libraries.driver),
            "cupti": {**asdict(libraries.cupti), "version": found.cupti_version},
            "nvml": asdict(nvml_search),
        },
        "causes": [
            {"key": cause.key, "problem": cause.problem, "remedy": cause.remedy}
            for cause in dict.fromkeys(causes)
        ],
        "groups": _group_states(libraries, chip, timed, sensors),
        "from_utilization": served() if timed and can_estimate else [],
        "tests": [
            {
                "gpu": test.gpu,
                "expected": test.expected,
                "measured": test.measured,
                "passed": not test.failure,
            }
            for test in tests
        ],
        "self_tests": self_tests(libraries, gpus) if chip else [],
    }
