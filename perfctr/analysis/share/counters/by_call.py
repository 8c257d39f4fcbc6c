"""What the card did during each call, straight from the samples.

No fit shares the samples at a call's ends. That is good enough to compare calls of a region.
"""

import numpy as np

from perfctr.analysis.intervals.call_log import add_calls
from perfctr.analysis.intervals.curves import during, thinned_curve, with_amounts
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.share.counters.sharing import Sampled
from perfctr.analysis.share.counters.unlaunched import IDLE_TRAFFIC
from perfctr.analysis.state.call_log import WORK, CallLog
from perfctr.groups.counters import counts_dram_bytes
from perfctr.model.intervals import Array

CLOCK = "sm__cycles_elapsed.avg.per_second"
COMPLETE = 0.98  # the share of a call that must have samples
SAMPLES_A_CALL = 3


def _amounts(sampled: Sampled, samples: Samples, foreign: Array) -> dict[str, Array]:
    counts = dict(zip(sampled.counters, np.nan_to_num(samples.values).T, strict=True))
    seconds, table = (samples.ends - samples.starts) * ~samples.lost, sampled.table
    found = {pipe: counts[name] for pipe, name in table.pipes.items() if name in counts}
    dram = [own for name, own in counts.items() if counts_dram_bytes(name)]
    found["bytes"] = sum(dram, np.zeros(len(seconds)))
    if table.warp_instructions in counts:
        idle = (counts[table.warp_instructions] == 0) & (found["bytes"] <= IDLE_TRAFFIC * seconds)
        found["idle"] = seconds * idle
    cycles = seconds * counts.get(table.source(CLOCK)[0], 0)
    return found | {"sampled": seconds, "foreign": seconds * foreign, "cycles": cycles}


def describe_calls(sampled: Sampled, samples: Samples, foreign: Array, logs: list[CallLog]) -> None:
    """Those that have ended by the end of these samples."""
    amounts = _amounts(sampled, samples, foreign)
    curve = with_amounts(sampled.state.curve, samples.starts, samples.ends, **amounts)
    for log in logs:
        waiting = log.awaiting_samples
        ended = waiting["start"] + waiting["seconds"] <= samples.ends[-1]
        calls, log.awaiting_samples = waiting[ended], waiting[~ended]
        starts = calls["start"] + sampled.state.offset
        times = starts, starts + calls["seconds"]
        calls["sampled"] = during(curve, "sampled", *times) >= COMPLETE * calls["seconds"]
        calls["resolved"] = calls["sampled"] & (calls["seconds"] >= SAMPLES_A_CALL * samples.period)
        calls["work"] = np.column_stack([during(curve, name, *times) for name in WORK])
        calls["foreign"] = during(curve, "foreign", *times)
        calls["cycles"] = during(curve, "cycles", *times) * calls["sampled"]
        if "idle" in amounts:
            # The samples at its two ends have its neighbours' work too, so the host's times decide.
            idle = during(curve, "idle", *times)
            late = calls["late"].clip(idle, idle + 2 * samples.period)
            calls["late"] = np.where(calls["sampled"], late, calls["late"])
        add_calls(log, calls, on_gpu=True)
    sampled.state.curve = thinned_curve(curve)
