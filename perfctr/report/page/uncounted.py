"""What is missing, and what still holds, in a run whose counters failed."""

from collections import defaultdict

from perfctr.analysis.ranks.naming import spell_ranks
from perfctr.model.result import BUSY, Region, Result
from perfctr.report.text import in_words

TIME_WORDS = {"wall_time": "wall time", "gpu_time": "GPU time", BUSY: "busy time"}


def lacks_counts(region: Region) -> bool:
    """Whether it may have given the GPU work, and has none of the counts that were asked for."""
    counts = [value.value for value in region.events.values()]
    return bool(counts) and region.launches != 0 and all(count is None for count in counts)


def _where(result: Result) -> str | None:
    """Names the ranks or GPUs that have no count at all. It is "" for all, and None for none."""
    regions = [r for r in result.per_rank or result.regions if r.events and r.launches != 0]
    by_place = defaultdict(list)
    for region in [region for region in regions if region.gpu is not None] or regions:
        by_place[(region.rank if result.per_rank else region.gpu) or 0].append(region)
    failed = sorted(place for place, own in by_place.items() if all(map(lacks_counts, own)))
    if not failed:
        return None
    if len(failed) == len(by_place):
        return ""
    gpus = in_words([f"GPU {index}" for index in failed])
    return f" on {spell_ranks(failed) if result.per_rank else gpus}"


def sentence(result: Result) -> str:
    """Empty unless some rank or GPU has no count at all."""
    if (where := _where(result)) is None:
        return ""

    def is_measured(key: str) -> bool:
        return any(region.number(key) is not None for region in (*result, *result.per_rank))

    missing = [group.name for group in result.groups if group.events] or ["this run"]
    holding = [words for key, words in TIME_WORDS.items() if is_measured(key)]
    others = [g.name for g in result.groups if not g.events and any(map(is_measured, g.metrics))]
    holding += [f"the values of {in_words(others)}"] if others else []
    return (
        f"No GPU counters were read{where}, so {in_words(missing)} lack{'s' * (len(missing) == 1)} "
        f"the values and verdicts that need them. {in_words(['Calls', *holding])} still hold."
    )
