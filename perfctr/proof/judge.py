"""Checks each counter of a draft table against the trials, and completes it with its factors."""

import math
from collections.abc import Iterator

import numpy as np

from perfctr.groups.counters import PEAK_RATE, counts_link_traffic, follows_the_clock
from perfctr.groups.drafts import DRAM_TRAFFIC, tested_counters
from perfctr.groups.sampler import ISSUE, TENSOR, Data, ends_of, parse_table
from perfctr.proof.kernels import (
    READ,
    SHARED,
    STEPS,
    WARP,
    WRITE,
    Kernel,
    kernels_for,
)
from perfctr.proof.trials import Failed, Trial

SAME = 0.005  # two measurements of a factor that differ by less are one
NEAR = 0.03  # how far a count may be from its known answer
LOOP_COUNTS = 3  # what a round's own instructions, which have no row, may add to a pipe
WIDEST = 2  # the ratio of a product's most and least operations a cycle, beyond which it fails
REACHED = 0.7  # a peak is a power of two, and a kernel that fills the GPU comes at least this near
L2_SECTORS, SECTOR = "lts__t_sectors_srcunit_tex.sum", 32
WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
ECC = 0.15  # the traffic that GDDR's check bits may add
SCHEDULERS = 4  # in an SM, each of which issues an instruction in a cycle


def kernels_of(draft: Data) -> list[Kernel]:
    """Those that have something to show about its counters."""
    rows = draft.get("instructions", {}) if _has_factors_to_find(draft) else {}
    wanted = set(draft["counters"]) - draft["given_up"].keys()
    needless = {SHARED} if WAVEFRONTS not in wanted else set()
    needless |= set() if wanted & {L2_SECTORS, *DRAM_TRAFFIC} else {READ, WRITE}
    kernels = kernels_for(name for name, row in rows.items() if "like" not in row)
    return [kernel for kernel in kernels if kernel.name not in needless]


def _has_factors_to_find(draft: Data) -> bool:
    return not draft["measured"] and bool(draft["pipes"] or draft["derived"] or draft["peaks"])


def _expect(what: str, found: float, least: float, most: float, unit: str) -> None:
    if not least <= found <= most:
        raise Failed(f"{what} gave {found:.4g} {unit}, not {least:.4g} to {most:.4g}")


class Judge:
    def __init__(self, draft: Data, trials: list[Trial], sms: int, l2_size: int) -> None:
        self._draft, self._table, self._trials = draft, parse_table(draft), trials
        self._sms, self._l2_size = sms, l2_size
        self._rows = {name: dict(row) for name, row in draft.get("instructions", {}).items()}
        self.factors: dict[str, str] = {}  # for people to read

    def _of(self, kernel: str) -> list[Trial]:
        return [trial for trial in self._trials if trial.kernel.name == kernel]

    def _source(self, counter: str) -> str | None:
        """If the run wants it."""
        wanted = counter in self._draft["counters"] and counter not in self._table.given_up
        return self._table.source(counter)[0] if wanted else None

    def _check_threads(self) -> None:
        """Each trial has checked the count of warps. A loop's own instructions may add none."""
        counter = self._table.thread_instructions
        for trial in self._trials:
            if counter in trial.counts and not trial.bytes and not trial.kernel.operations:
                loop, lanes = trial.loop, min(trial.threads, WARP)
                ends = loop.fewest * (1 - NEAR) * lanes, loop.most * (1 + NEAR) * lanes
                unit = f"for a round of {trial.kernel.name}"
                _expect(counter, trial.per_round(counter), *ends, unit)

    def _check_active_cycles(self) -> None:
        """Peaks rest on them. Some kernel keeps over half of an SM's schedulers busy."""
        warps, active = self._table.warp_instructions, self._table.active_cycles
        fastest = max(trial.counts[warps] / trial.counts[active] for trial in self._trials)
        least = SCHEDULERS / 2 * (1 + NEAR) * bool(self._draft["peaks"])
        _expect(active, fastest, least, SCHEDULERS * (1 + NEAR), "instructions a cycle at most")

    def _check_context_switches(self) -> None:
        """A desktop causes some, but not in every trial."""
        if counter := self._table.context_switches:
            fewest = min(trial.counts[counter] for trial in self._trials)
            _expect(counter, fewest, 0, 0, "or more in every trial")

    def _check_levels(self) -> None:
        """Clocks and peaks, but for those of links, which a card may lack."""
        for counter in filter(follows_the_clock, tested_counters(self._draft)):
            level = self._trials[0].counts[counter]
            if not 0 < level < math.inf and not counts_link_traffic(counter):
                raise Failed(f"{counter} is {level}")

    def _check_caches(self) -> None:
        if source := self._source(WAVEFRONTS):
            for trial in self._of(SHARED):
                _expect(source, trial.per_round(source) / STEPS, 1 - NEAR, 1 + NEAR, "for a load")
        if source := self._source(L2_SECTORS):
            for trial in self._of(READ) + self._of(WRITE):
                share = trial.counts[source] * SECTOR / trial.bytes
                _expect(source, share, 1 - NEAR, 1 + NEAR, f"for a sector in {trial.kernel.name}")

    def _check_dram(self) -> float:
        """Returns the bytes of a cycle, where the traffic is counted in those. L2 may hold back
        writes, and let go of earlier ones."""
        in_cycles, width = self._draft["in_dram_cycles"], 0.0
        for counter, way in DRAM_TRAFFIC.items():
            if not (source := self._source(counter)):
                continue
            own, other = (self._of(name)[0] for name in (way, {READ: WRITE, WRITE: READ}[way]))
            held = self._l2_size / own.bytes
            share, room = own.counts[source] / own.bytes, NEAR + held * (way == WRITE)
            if counter in in_cycles and not width and 0 < share < math.inf:
                width = 2.0 ** round(-math.log2(share))
                self.factors["DRAM"] = f"{width:g} bytes a cycle"
            scale, check_bits = (width, 0) if counter in in_cycles else (1, ECC)
            _expect(source, share * scale, 1 - room, 1 + room + check_bits, "for a byte")
            share = other.counts[source] * scale / other.bytes
            _expect(source, share, 0, NEAR + held + ECC, f"for a byte of {other.kernel.name}s")
        return width

    def _costs(self, counter: str, trials: list[Trial]) -> dict[str, float]:
        """Whole numbers that explain every trial. Some kernels mix rows, so all are solved for."""
        names = sorted({name for trial in trials for name in trial.loop.rows})
        loops = np.array([[trial.loop.rows.get(name, 0) for name in names] for trial in trials])
        counted = np.array([trial.per_round(counter) for trial in trials])
        costs, _, rank, _ = np.linalg.lstsq(loops, counted, rcond=None)
        if rank < len(names):
            raise Failed("the kernels, as the driver compiled them, cannot tell some rows apart")
        costs = costs.round().clip(0)
        for trial, count, due in zip(trials, counted, loops @ costs, strict=True):
            room = LOOP_COUNTS + SAME * due
            unit = f"for a round of {trial.kernel.name}"
            _expect(counter, count, max(due - room, 0), due + room, unit)
        return dict(zip(names, costs.tolist(), strict=True))

    def _rates(self, counter: str, costs: dict[str, float]) -> Iterator[tuple[str, list[float]]]:
        """Each product's least and most operations a cycle, over its shapes and loads."""
        rates: dict[str, list[float]] = {}
        for trial in (trial for trial in self._trials if trial.kernel.operations):
            beside = sum(costs.get(name, 0) * count for name, count in trial.loop.rows.items())
            cycles = (trial.per_round(counter) - beside) / trial.kernel.products
            rate = trial.kernel.operations / cycles if cycles > 0.5 else 0
            rates.setdefault(trial.kernel.row, []).append(rate)
        for name, own in rates.items():
            if max(own) > WIDEST * (1 + SAME) * min(own):
                raise Failed(f"{name} did {min(own):.4g} to {max(own):.4g} for one of {counter}")
            ends = [own[0]] * 2 if max(own) <= min(own) * (1 + SAME) else [min(own), max(own)]
            if ends[0]:
                yield name, [float(f"{end:.6g}") for end in ends]

    def _measure_pipe(self, pipe: str, counter: str) -> None:
        """A factor that the table has already must be the one that is measured."""
        trials = [
            t for t in self._trials if not (t.bytes or (pipe == TENSOR and t.kernel.operations))
        ]
        costs = self._costs(counter, trials)
        for name, cost in costs.items():
            if "costs" in (given := self._draft["instructions"][name]):
                _expect(counter, cost, *ends_of(given["costs"].get(pipe, 0)), f"for {name}")
            if cost:
                self._rows[name]["costs"] = self._rows[name].get("costs", {}) | {pipe: cost}
        for name, ends in self._rates(counter, costs) if pipe == TENSOR else ():
            least, most = ends_of(self._rows[name].get("per_cycle", ends))
            for end in ends:
                _expect(name, end, least * (1 - SAME), most * (1 + SAME), "operations a cycle")
            self._rows[name]["per_cycle"] = ends

    def _check_pipes_of_counters(self) -> None:
        """An instruction may run on another pipe than its counter's first one does."""
        rows = parse_table(self._draft | {"instructions": self._rows}).instructions
        costs = {row.name: row.costs for row in rows}
        for derived in self._table.derived.values():
            for name in derived.of if derived.pipe == TENSOR else derived.of[:1]:
                if not costs.get(name, {}).get(derived.pipe):
                    raise Failed(f"{self._table.pipes[derived.pipe]} did not count {name}")
        for row in (row for row in rows if row.name in self._rows):
            said = [
                f"{n:g} on {p}"
                for p, n in row.costs.items()
                if p != ISSUE and not (row.per_cycle and p == TENSOR)
            ]
            if row.per_cycle and row.per_cycle[1]:
                said.append(
                    " to ".join(f"{end:.5g}" for end in sorted(set(row.per_cycle)))
                    + " operations a cycle"
                )
            if said:
                self.factors[row.name] = ", ".join(said)

    def _peak(self, counter: str, rows: list[str]) -> list[str | float]:
        """An alias for it: the counter that stands in, and a factor."""
        table, rates = self._table, [0.0]
        for trial in (t for t in self._trials if t.is_full and t.kernel.row in rows):
            steps = sum(trial.loop.rows.get(name, 0) for name in rows)
            done = steps * (trial.kernel.operations or WARP) * trial.warps * trial.rounds
            rates.append(done / trial.counts[table.active_cycles])
        peak = 2.0 ** math.ceil(math.log2((max(rates) or 1) / (1 + NEAR)))
        _expect(rows[0], max(rates), REACHED * peak, peak * (1 + NEAR), "in a cycle of an SM")
        self.factors[f"{rows[0]} at its peak"] = f"{peak:g} in a cycle of an SM"
        source = table.source(counter)[0]
        if counter.endswith(PEAK_RATE):
            return [source, peak]
        slots = self._trials[0].counts[source] / self._sms
        _expect(source, slots, SCHEDULERS * (1 - SAME), SCHEDULERS * (1 + SAME), "for an SM")
        return [source, peak / SCHEDULERS]

    def completed(self) -> Data:
        """Raises Failed at the first counter or factor that is wrong."""
        draft = self._draft
        self._check_threads()
        self._check_active_cycles()
        self._check_context_switches()
        self._check_levels()
        self._check_caches()
        width = self._check_dram()
        if _has_factors_to_find(draft):
            for pipe, counter in draft["pipes"].items():
                self._measure_pipe(pipe, counter)
            self._check_pipes_of_counters()
            for kernel in (trial.kernel for trial in self._trials if TENSOR not in draft["pipes"]):
                if kernel.operations:  # it is a product all the same, which patching slows most
                    self._rows[kernel.row].setdefault("per_cycle", 0)
        peaks = {counter: self._peak(counter, rows) for counter, rows in draft["peaks"].items()}
        in_bytes = {c: [[*draft["computed"][c][0], width]] for c in draft["in_dram_cycles"]}
        return draft | {
            "instructions": self._rows,
            "aliases": draft["aliases"] | peaks,
            "computed": draft["computed"] | in_bytes,
        }
