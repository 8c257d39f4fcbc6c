"""Which process of a parallel job this is, by the variables that its launcher sets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# The rank's variable and the job size's. Launchers nest, so the innermost comes first.
LAUNCHERS = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
    "PMIX_RANK": "",
    "PALS_RANKID": "",
}
VARIABLES = [name for pair in LAUNCHERS.items() for name in pair if name]
LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
JOBS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")
UNKNOWN = "X"  # as in LIKWID


class Rank(NamedTuple):
    number: int
    of: int | None

    @property
    def has_peers(self) -> bool:
        """A batch script is rank 0 of nothing."""
        return bool(self.number) or (self.of or 1) > 1


def find_rank(environment: Mapping[str, str] = os.environ) -> Rank | None:
    def number(name: str) -> int | None:
        text = environment.get(name, "")
        return int(text) if re.fullmatch(r"[0-9]{1,7}", text) else None

    for name, size in LAUNCHERS.items():
        # RANK alone is too common a name to mean a parallel job.
        if (rank := number(name)) is not None and (name != "RANK" or number(size)):
            return Rank(rank, number(size))
    return None


def shares_output(pattern: Path) -> bool:
    """Whether other ranks may write the same file. Most ranks say no, to keep the warnings few."""
    rank, name = find_rank(), str(pattern)
    if not rank or not rank.has_peers or re.search("%[pr]", name):
        return False
    if "%h" in name:
        return "1" in map(os.environ.get, LOCAL_RANKS)
    return rank.number < 2 and rank.number not in map(int, re.findall("[0-9]{1,7}", name))


def expand(path: Path) -> Path:
    """Fills in %h, %p, %j, %r and %%."""
    rank = find_rank()
    values = {
        "h": os.uname().nodename,
        "p": str(os.getpid()),
        "j": next(filter(None, map(os.environ.get, JOBS)), UNKNOWN).replace(os.sep, "_"),
        "r": str(rank.number) if rank else UNKNOWN,
        "%": "%",
    }
    return Path(re.sub(r"%([hpjr%])", lambda match: values[match[1]], str(path)))
