"""What the GPUs here are, and whether groups fit a chip. Call these through `isolated`."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from perfctr.groups.counters import (
    CANARY,
    adds_up,
    base_name,
    counts_tensor_operations,
    follows_the_clock,
    parts_of,
    patches_kernels,
)
from perfctr.groups.drafts import drafts, tested_counters, why_left_out
from perfctr.groups.model import Group
from perfctr.groups.sampler import (
    ChipTable,
    Data,
    built_in_table,
    chip_table,
    own_table,
    parse_table,
)
from perfctr.installed import MAX_COUNTERS, MAX_PASSES
from perfctr.model.errors import NotOnChip, PerfctrError, UsageError, suggestion
from perfctr.nvidia.card_names import chip_in
from perfctr.nvidia.cupti import SAMPLING, Cupti
from perfctr.nvidia.driver import Driver, Gpu
from perfctr.nvidia.failure import NOT_IMPLEMENTED, VendorError
from perfctr.nvidia.libraries import Libraries
from perfctr.nvidia.nvperf import NvPerf
from perfctr.nvidia.sampling import available_counters

UNTESTED = "perfctr's table for {} has not passed its self-test"
NO_ROOM = "the counters do not fit the sampler's one pass"
PACKINGS = Path(__file__).with_name("packings.json")


@dataclass
class Survey:
    """As much as could be learnt, and the failure that ended the learning."""

    gpus: list[Gpu] = field(default_factory=list)
    obstacles: dict[int, list[str]] = field(default_factory=dict)
    cupti_version: str | None = None
    failure: VendorError | None = None

    def chosen(self, indices: list[int] | None) -> list[Gpu]:
        return [gpu for gpu in self.gpus if indices is None or gpu.index in indices]

    def require(self, indices: list[int] | None) -> None:
        for index in indices or []:
            if self.gpus and index >= len(self.gpus):
                visible = ", ".join(f"{gpu.index} ({gpu.name})" for gpu in self.gpus)
                raise UsageError(f"-G {index}: there is no such GPU. CUDA sees {visible}.")


@dataclass
class Fit:
    """How some groups' counters are read on a chip."""

    passes: list[list[str]] | None  # None: unknown without a driver
    one_run: bool = True  # whether one configuration can hold them all
    sampled: list[str] | None = None  # what the PM sampler reads for them, if it can
    obstacle: str | None = None  # why it cannot
    present: list[str] = field(default_factory=list)  # of the groups' deciding counters
    draft: Data | None = None  # a table that would let the sampler read them, if it proves right
    tested: Data | None = None  # that table, once it has


def survey(libraries: Libraries, with_counters: bool = True) -> Survey:
    found = Survey()
    try:
        if not libraries.driver.path:
            raise VendorError("libcuda.so.1")
        driver = threading.Thread(target=_list_gpus, args=(libraries.driver.path, found))
        driver.start()  # each of these takes over 100 ms
        try:
            cupti = _load_cupti(libraries) if with_counters else None
        finally:
            driver.join()
        if cupti and not found.failure:
            _survey_counters(cupti, found)
    except VendorError as failure:
        found.failure = found.failure or failure
    return found


def _list_gpus(path: str, found: Survey) -> None:
    try:
        found.gpus = Driver(path).gpus()
    except VendorError as failure:
        found.failure = failure


def _load_cupti(libraries: Libraries) -> Cupti:
    if not libraries.cupti.path:
        raise VendorError("libcupti")
    return Cupti(libraries.cupti.path)


def _survey_counters(cupti: Cupti, found: Survey) -> None:
    found.cupti_version = cupti.version()
    if not hasattr(cupti.library, "cuptiRangeProfilerEnable"):
        raise VendorError("cuptiRangeProfilerEnable", NOT_IMPLEMENTED)
    for gpu in found.gpus:
        gpu.chip = cupti.chip_of(gpu.index)
        found.obstacles[gpu.index] = cupti.obstacles(gpu.index)


class Catalog:
    """The counters of one chip. With a GPU's `index`, the sampler has only those of that card."""

    def __init__(self, libraries: Libraries, chip: str, index: int | None = None) -> None:
        if not libraries.cupti.path:
            raise VendorError("libcupti")
        self.chip = chip
        self.source: Cupti | NvPerf = Cupti(libraries.cupti.path)
        try:
            self.chips = self.source.chips()
        except VendorError:
            self.source = NvPerf(libraries.cupti.path)
            self.chips = self.source.chips()
        self._available = None
        if index is not None and isinstance(self.source, Cupti):
            self._available = available_counters(self.source, index)

    def require_chip(self) -> None:
        if self.chip not in self.chips:
            inside = chip_in(self.chip)
            hint = (
                f" That card's chip is {inside}." if inside else suggestion(self.chip, self.chips)
            )
            raise UsageError(
                f"this CUPTI knows no chip {self.chip}.{hint} It knows {', '.join(self.chips)}."
            )

    @cached_property
    def names(self) -> set[str]:
        return self.source.names(self.chip)

    def present(self, groups: Sequence[Group]) -> list[str]:
        deciding = {name for group in groups for name in group.deciding_counters}
        return sorted(deciding and deciding & self.names)

    def passes(self, *batches: Sequence[str]) -> int | None:
        """0 if CUPTI refuses them. Without a driver, only the base names may be checked."""
        if isinstance(self.source, NvPerf):
            bases = {base_name(name) for batch in batches for name in batch}
            return None if bases <= self.names else 0
        return self.source.passes(self.chip, *batches)

    def _check(self, group: Group, counter: str) -> None:
        passes = self.passes([counter])
        if passes == 0:
            known = self.names
            base, dot, suffix = counter.partition(".")
            hint = suggestion(base, known).replace("?", f"{dot}{suffix}?")
            if base in known:
                hint = " End it with .sum, or with .ratio or .pct if it is a ratio."
            raise UsageError(
                f"group {group.name}: {self.chip} has no counter {counter}.{hint} "
                f"`perfctr -E WORD --chip {self.chip}` searches them."
            )
        if passes and passes > 1:
            raise UsageError(
                f"group {group.name}: {counter} needs {passes} passes over the same work. "
                "Name the .sum counters that it is made of, and combine them in a formula."
            )

    def fit(self, groups: Sequence[Group]) -> Fit:
        owners: dict[str, Group] = {}
        present = self.present(groups)
        for group in (group.for_chip(self.chip, present) for group in groups):
            if group.unsupported:
                message = f"{group.name} cannot run on {self.chip}: {group.unsupported}."
                raise NotOnChip(message, group.name)
            for counter in group.events.values():
                owners.setdefault(counter, group)
        if len(owners) >= MAX_COUNTERS:
            raise UsageError(f"over {MAX_COUNTERS} counters are asked for. Measure fewer at once.")
        if isinstance(self.source, NvPerf):
            if self.passes(list(owners)) == 0:
                for counter, group in owners.items():
                    self._check(group, counter)
            return Fit(None if owners else [], present=present)
        fit = self._windows(owners)
        fit.present = present
        if owners:
            try:
                self._fit_sampler(fit, owners)
            except VendorError as failure:
                fit.obstacle = f"CUPTI has no sampler for {self.chip}: {failure}"
        return fit

    def _sampler_passes(self, counters: list[str]) -> int:
        assert isinstance(self.source, Cupti)
        return self.source.passes(self.chip, counters, kind=SAMPLING, available=self._available)

    def _fit_sampler(self, fit: Fit, owners: dict[str, Group]) -> None:
        """With the table that needs no self-test, or else with a draft."""
        counters, table = list(owners), chip_table(self.chip)
        if not (data := own_table(self.chip)):
            fit.obstacle = self._sampler_obstacle(table, owners)
            fit.sampled = None if fit.obstacle else table.sampled(counters)
            if fit.sampled or not (data := built_in_table(self.chip)):
                return
        for why in filter(None, (why_left_out(data, counter) for counter in counters)):
            fit.obstacle = why
            return
        for draft in drafts(data, counters, lambda counter: not self._sampler_passes([counter])):
            table = parse_table(draft)
            fit.obstacle = self._sampler_obstacle(table, owners)
            if not fit.obstacle:
                if self._sampler_passes(parts_of(tested_counters(draft), table.computed)) == 1:
                    fit.obstacle, fit.draft = UNTESTED.format(self.chip), draft
                    return
                fit.obstacle = f"{NO_ROOM} beside those of the self-test"

    def _sampler_obstacle(self, table: ChipTable, owners: dict[str, Group]) -> str | None:
        for counter, group in owners.items():
            if patches_kernels(table.source(counter)[0]):
                return f"perfctr has no table of {self.chip}'s instructions for {group.name}"
            if not adds_up(counter) and not follows_the_clock(counter):
                return f"{counter} is a ratio, which cannot be shared among regions"
        passes = self._sampler_passes(parts_of(table.sampled(list(owners)), table.computed))
        for counter in (c for c in owners if not passes and c not in table.given_up):
            if not self._sampler_passes(parts_of([table.source(counter)[0]], table.computed)):
                return f"the sampler of {self.chip} has no {counter}"
        return None if passes == 1 else NO_ROOM

    def _windows(self, owners: dict[str, Group]) -> Fit:
        # The patching pass comes first, so that work which runs only once gets its flop count.
        patching = [counter for counter in owners if patches_kernels(counter)]
        plain = [counter for counter in owners if counter not in patching]
        if likely := known_packing(self.chip, plain):
            likely = [list(dict.fromkeys([*patching, CANARY]))] * bool(patching) + likely
            if self.passes(*likely) == len(likely):
                return Fit(likely)
        passes = self._pack(patching, owners, [CANARY]) + self._pack(plain, owners, [])
        one_run = len(passes) < 2 or (
            len(passes) <= MAX_PASSES and self.passes(*passes) == len(passes)
        )
        for batch in passes if not one_run else ():
            self._check(owners[batch[0]], batch[0])
        if len(passes) > MAX_PASSES:
            raise UsageError(
                f"these counters need over {MAX_PASSES} passes. Measure fewer at once."
            )
        return Fit(passes, one_run)

    def _pack(
        self, counters: list[str], owners: dict[str, Group], extra: list[str]
    ) -> list[list[str]]:
        """Puts each counter in the first pass with room for it. Each pass gets `extra`.

        A try takes CUPTI 4 ms, so counters that usually share a pass are tried together first.
        """

        def whole(batch: list[str]) -> list[str]:
            return list(dict.fromkeys(batch + extra))

        if counters and self.passes(whole(counters)) == 1:
            return [whole(counters)]
        slim = [counter for counter in counters if not counts_tensor_operations(counter)]
        together = 0 < len(slim) < len(counters) and self.passes(whole(slim)) == 1
        batches = [list(slim)] if together else []
        for counter in (c for c in counters if not together or c not in slim):
            needed = None
            for batch in batches:
                if (needed := self.passes(whole([*batch, counter]))) == 1:
                    batch.append(counter)
                    break
            else:
                if not needed:
                    self._check(owners[counter], counter)
                batches.append([counter])
            if len(batches) > MAX_PASSES:
                break
        return [whole(batch) for batch in batches]


def known_packing(chip: str, counters: list[str]) -> list[list[str]]:
    """If they include TENSOR's, the passes found for those before, with the rest in the first.

    Searching takes a run's start 0.15 s. tests/unit/test_groups.py keeps the file current.
    """
    if sum(map(counts_tensor_operations, counters)) < 3:
        return []
    later: list[list[str]] = json.loads(PACKINGS.read_bytes()).get(chip, [])
    apart = {counter for batch in later for counter in batch}
    if not apart or not apart <= set(counters):
        return []
    return [[counter for counter in counters if counter not in apart], *later]


def list_counters(libraries: Libraries, chip: str) -> dict[str, str]:
    catalog = Catalog(libraries, chip)
    catalog.require_chip()
    return catalog.source.counters(chip)


def fit_each(
    libraries: Libraries, chip: str, groups: list[Group], index: int | None = None
) -> list[Fit | PerfctrError]:
    catalog = Catalog(libraries, chip, index)
    catalog.require_chip()
    fits: list[Fit | PerfctrError] = []
    for group in groups:
        try:
            fits.append(catalog.fit(group.with_those_it_uses()))
        except PerfctrError as error:
            fits.append(error)
    return fits


def survey_and_fit(
    libraries: Libraries, groups: list[Group], indices: list[int] | None
) -> tuple[Survey, dict[str, Fit]]:
    """Everything that a run needs to know, for the chips among the chosen GPUs that can count."""
    found = survey(libraries, any(group.needs_counters for group in groups))
    chosen = found.chosen(indices)
    chips = {g.chip: g.index for g in chosen if g.chip and not found.obstacles.get(g.index)}
    fits = {}
    try:
        for chip, index in sorted(chips.items()):
            fits[chip] = Catalog(libraries, chip, index).fit(groups)
    except VendorError as failure:
        found.failure = failure
    return found, fits
