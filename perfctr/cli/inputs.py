"""Opens what the commands take as a result: a .json file, or a run folder."""

import gc
import os
from pathlib import Path

from perfctr.cli.console import say
from perfctr.model.errors import UsageError
from perfctr.model.result import Result, load


def open_result(path: Path) -> Result:
    gc.disable()  # large results are millions of objects, with no cycles to look for
    if not os.path.isdir(path):
        return load(path)
    from perfctr.analysis.build import build_result
    from perfctr.recording.folder import RunFolder

    return build_result(RunFolder.open(path)).result


def newest_left_behind() -> Path:
    from perfctr.recording.folder import left_behind

    if not (folders := left_behind()):
        raise UsageError(
            "name a result, as in `perfctr report result.json`. No run left a folder in TMPDIR."
        )
    newest, *older = folders
    say(
        f"reading {newest.path}, of `{' '.join(newest.manifest.command):.80}`. Remove it when done."
    )
    if older:
        say(f"{len(older)} older ones are beside it, the newest being {older[0].path}.")
    return newest.path
