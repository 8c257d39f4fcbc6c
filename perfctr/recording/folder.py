"""The private folder that a measurement fills. It holds all that is needed to make the result."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from perfctr import __version__
from perfctr.launch.plan import Plan
from perfctr.launch.process import Process
from perfctr.model.errors import CannotMeasure, UsageError
from perfctr.nvidia.libraries import version_text
from perfctr.recording.mailbox import MAILBOX, Mailbox
from perfctr.recording.ranks import VARIABLES
from perfctr.recording.selection import Selection

FORMAT = 2
MANIFEST = "run.json"
POWER = "power.jsonl"
PREFIX = "perfctr-"


@dataclass
class Manifest:
    command: list[str]
    groups: list[dict[str, str]]  # each with its name, origin and YAML source
    replay: bool
    steps: list[list[str]]  # the counters that each run of the program reads
    chips: dict[str, str]  # by GPU UUID
    host: str
    started: str
    versions: dict[str, str]
    warnings: list[str]
    statuses: list[int] = field(default_factory=list)
    pauses: bool = False
    selection: Selection = field(default_factory=Selection)
    seconds: float | None = None  # that the first run took
    variables: dict[str, str] = field(default_factory=dict)  # that give the launcher's own rank
    interrupted: bool = False  # the launcher was asked to end the program
    why_windows: dict[str, str] = field(default_factory=dict)  # by chip, if that was the plan
    present: dict[str, list[str]] = field(default_factory=dict)  # each chip's deciding counters
    format: int = FORMAT


@dataclass
class RunFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def create(cls, plan: Plan) -> RunFolder:
        cuda = plan.libraries.cuda_version
        versions = {
            "perfctr": __version__,
            "driver_cuda": cuda and version_text(cuda),
            "cupti": plan.survey.cupti_version,
        }
        groups = plan.request.groups
        manifest = Manifest(
            command=plan.request.command,
            groups=[{"name": g.name, "origin": g.origin, "source": g.source} for g in groups],
            replay=plan.request.replay,
            steps=[step.counters for step in plan.steps],
            chips={gpu.uuid: gpu.chip for gpu in plan.survey.gpus if gpu.chip},
            host=os.uname().nodename,
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            versions={name: version for name, version in versions.items() if version},
            warnings=list(plan.warnings),
            why_windows=plan.why_windows,
            present=plan.present,
            pauses=plan.request.pauses,
            selection=plan.request.selection,
            variables={name: os.environ[name] for name in VARIABLES if name in os.environ},
        )
        folder = None
        try:
            folder = cls(Path(tempfile.mkdtemp(prefix=PREFIX)).absolute(), manifest)
            for index, step in enumerate(plan.steps):
                folder.step(index).mkdir()
                (folder.step(index) / "plan").write_bytes(plan.settings(step))
            folder.save()
        except OSError as error:
            if folder:
                shutil.rmtree(folder.path, ignore_errors=True)
            raise CannotMeasure(
                f"cannot make a folder for the journals: {error}. Set TMPDIR to one with room."
            ) from error
        return folder

    @classmethod
    def open(cls, path: Path) -> RunFolder:
        try:
            data = json.loads((path / MANIFEST).read_bytes())
            if data["format"] not in range(1, FORMAT + 1):
                raise UsageError(f"{path} has format {data['format']}. Upgrade perfctr.")
            return cls(
                path, Manifest(**{**data, "selection": Selection(**data.get("selection", {}))})
            )
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise UsageError(f"{path} is not a perfctr run folder: {error}.") from error

    def save(self) -> None:
        draft = self.path / f"{MANIFEST}.new"
        draft.write_text(json.dumps(asdict(self.manifest), indent=1))
        draft.replace(self.path / MANIFEST)

    def record(self, status: int, process: Process) -> None:
        """A run of the program has ended."""
        if not self.manifest.statuses:
            self.manifest.seconds = process.seconds
        self.manifest.interrupted |= process.interrupted
        self.manifest.statuses.append(status)
        with contextlib.suppress(OSError):  # the copy in memory is enough for this launcher
            self.save()

    def step(self, index: int) -> Path:
        return self.path / f"step-{index}"

    @property
    def mailbox(self) -> Mailbox:
        return Mailbox(self.step(0) / MAILBOX)

    def used_gpus(self) -> set[str]:
        """The hex digits of their UUIDs."""
        return {path.stem for path in self.step(0).glob("*.gpu")}

    def journals(self, index: int) -> list[Path]:
        return sorted(self.step(index).glob("*.journal"))


def left_behind() -> list[RunFolder]:
    """This user's, newest first. Those of runs under way are among them."""
    found = []
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{MANIFEST}"):
        with contextlib.suppress(OSError, UsageError):
            if path.parent.lstat().st_uid == os.geteuid():
                found.append((path.stat().st_mtime_ns, RunFolder.open(path.parent)))
    return [folder for _, folder in sorted(found, key=lambda pair: -pair[0])]
