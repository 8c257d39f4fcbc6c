"""Times a program's marked regions beside its timeline."""

from perfctr.groups.library import read_group
from perfctr.installed import GROUPS
from perfctr.launch.launch import recording_environment
from perfctr.launch.plan import Request, make_plan
from perfctr.model.result import Result
from perfctr.recording.folder import RunFolder
from perfctr.recording.selection import WHOLE_RUN, Selection


class Marked:
    """The sampler has the counters, so regions get only their times."""

    def __init__(self, command: list[str], gpus: list[int] | None, selection: Selection) -> None:
        groups = [read_group(GROUPS / "TIME.yaml")]
        self._plan = make_plan(Request(command, groups, gpus, selection=selection))
        self.folder = RunFolder.create(self._plan)

    def environment(self, inherited: dict[str, str]) -> dict[str, str]:
        return recording_environment(self._plan, self.folder, 0, inherited)

    def add_to(self, result: Result, origin: float) -> None:
        """`origin` is when the timeline began, on the monotonic clock."""
        from perfctr.analysis.build import build_result
        from perfctr.analysis.notices import ONLY_TIMELINE

        own = build_result(self.folder, self._plan.explain, origin=origin).result
        own._rename(WHOLE_RUN, f"{WHOLE_RUN} (marked)")  # the timeline has a region of that name
        result.regions += own.regions
        result.groups += [g for g in own.groups if g.name not in {h.name for h in result.groups}]
        result.warnings += own.warnings if own.regions else [ONLY_TIMELINE]
        result.activity, result.partial = own.activity, result.partial or own.partial
