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
    "MV2_COMM_WORLD_RANK": "MV2_COMM_WORLD_SIZE",
    "PMIX_RANK": "",
    "PALS_RANKID": "",
    "ALPS_APP_PE": "",
    "FLUX_TASK_RANK": "FLUX_JOB_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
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

    # RANK alone is too common a name to mean a parallel job.
    ranks = [
        Rank(rank, number(size))
        for name, size in LAUNCHERS.items()
        if (rank := number(name)) is not None and (name != "RANK" or number(size))
    ]
    if not ranks:
        return None
    # srun sets PMIX_RANK too, which comes with no size.
    return next((rank for rank in ranks if rank.number == ranks[0].number and rank.of), ranks[0])


def shares_output(pattern: Path) -> bool:
    """Whether other ranks may write the same file. Most ranks say no, to keep the warnings few."""
    rank, name = find_rank(), str(pattern)
    if not rank or not rank.has_peers or re.search("%[pr]", name):
        return False
    if "%h" in name:
        return "1" in map(os.environ.get, LOCAL_RANKS)
    return rank.number < 2 and rank.number not in map(int, re.findall("[0-9]{1,7}", name))


def is_of_a_rank(pattern: Path) -> bool:
    """Whether other processes are writing files like it, whether or not their launcher is known."""
    rank = find_rank()
    return "%r" in str(pattern) or bool(rank and rank.has_peers)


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
