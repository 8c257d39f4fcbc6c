"""What a run with no -g tries: ROOFLINE and ENERGY, less what the machine refuses."""

import argparse
from dataclasses import dataclass, replace

from perfctr.cli.outputs import draws_roofline
from perfctr.groups.library import find_group
from perfctr.model.errors import CannotMeasure, NotOnChip, Refusal


@dataclass(frozen=True)
class Attempt:
    counter_groups: list[str]
    energy: bool
    counting: str

    @property
    def main_groups(self) -> list[str]:
        return self.counter_groups + ["ENERGY"] * self.energy or ["TIME"]

    @property
    def groups(self) -> list[str]:
        """FOOTPRINT comes and goes with ENERGY, as both are NVML's."""
        return self.main_groups + ["FOOTPRINT"] * self.energy


def _needs_roofline(options: argparse.Namespace) -> bool:
    return bool(options.replay or options.counting != "auto" or draws_roofline(options.output))


def first_attempt(options: argparse.Namespace) -> Attempt:
    """--lines samples with the hardware that counters need."""
    counts = _needs_roofline(options) or not options.lines
    return Attempt(["ROOFLINE"] * counts, True, options.counting)


def next_attempt(
    failed: Attempt, error: CannotMeasure, planned: bool, options: argparse.Namespace
) -> Attempt | None:
    """None if nothing is left to try, or an option needs what was refused.

    Counters are checked for the plan, and the power sensor only once the run is `planned`.
    """
    if isinstance(error, NotOnChip) and not draws_roofline(options.output):
        parts = failed.counter_groups
        if parts == ["ROOFLINE"]:
            parts = [group.name for group in find_group("ROOFLINE").uses]
        if error.group in parts:
            return replace(failed, counter_groups=[name for name in parts if name != error.group])
    if planned and not isinstance(error, Refusal):
        return None
    if failed.energy and (planned or not failed.counter_groups):
        return None if options.pauses else replace(failed, energy=False)
    if not failed.counter_groups or _needs_roofline(options):
        return None
    if failed.counting == "auto" and not planned:
        return Attempt(["ROOFLINE"], failed.energy, "utilization")
    return Attempt([], failed.energy, options.counting)
