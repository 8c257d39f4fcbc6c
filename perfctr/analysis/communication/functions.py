"""What each MPI function does, by its name."""

import re
from functools import cache

COLLECTIVES = [
    "barrier",
    "bcast",
    "reduce",
    "allreduce",
    "scan",
    "exscan",
    "reduce_scatter",
    "reduce_scatter_block",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
    "alltoallw",
]
INIT, FINALIZE, PROBE = ("MPI_Init", "MPI_Init_thread"), "MPI_Finalize", "MPI_Probe"
_POINT_TO_POINT = re.compile(
    "mpi_(i?[bsr]?send|i?m?recv|i?m?probe|start|wait|test|cancel|request_free)", re.IGNORECASE
)
_SENDS_UNCOUNTED = re.compile(
    "mpi_(i?neighbor|r?put|r?accumulate|r?get_accumulate|fetch|compare)", re.IGNORECASE
)


@cache
def collective(name: str) -> str | None:
    """Its blocking form's name in COLLECTIVES, if it is one."""
    bare = name.removeprefix("MPI_").lower()
    return next((each for each in (bare, bare.removeprefix("i")) if each in COLLECTIVES), None)


def is_start_or_end(name: str) -> bool:
    """These are no region's communication."""
    return name in INIT or name == FINALIZE


def is_modelled(name: str) -> bool:
    return bool(collective(name) or _POINT_TO_POINT.match(name))


def sends_uncounted_bytes(name: str) -> bool:
    return bool(_SENDS_UNCOUNTED.match(name))
