"""Names ranks in messages."""

from collections.abc import Sequence

from perfctr.model.result import Result

MOST_RUNS = 8
MISSING = "the result lacks "


def spell_ranks(ranks: Sequence[int]) -> str:
    """Such as "ranks 0-3, 7". They must be sorted."""
    runs: list[list[int]] = []
    for rank in ranks:
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    shown = [str(low) if low == high else f"{low}-{high}" for low, high in runs[:MOST_RUNS]]
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(shown)}{', ...' * (len(runs) > MOST_RUNS)}"


def missing_ranks(result: Result) -> list[str]:
    """A warning, if there are any."""
    missing = sorted(set(range(result.job_size or 0)) - set(result.ranks))
    if not missing:
        return []
    return [
        f"{MISSING}{spell_ranks(missing)} of {result.job_size}, which had no region or ran "
        "elsewhere. For several nodes, use `mpirun perfctr -o r.%r.json ./app` and merge all files."
    ]
