"""What is asked of one process's work on one GPU, however it was measured, and why it may fail."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field

from perfctr.model.intervals import Array
from perfctr.model.value import Value

MOST_UNKNOWN = 0.1  # the share of a region that may lack a measurement
NOTICEABLE = 0.005  # of a value: a smaller part of its interval gets no reason

CAPTURED = "the region only ran during a CUDA graph capture. Mark the graph's launch instead"
SLOWED = (
    "counting slowed most of this region's work, so its true time is unknown. Run with --replay"
)
UNREAD = (
    "the GPU's times were not read: the program ended abruptly, "
    "or over 8000 markers were waiting for the GPU at once"
)
UNTIMED = "the GPU's times were not read for some of the work, which is filled in from the rest"
TOO_FEW = "the work did not repeat often enough for every counter pass. Run with --replay"
NOT_READ = (
    "the program ended before the counters were read. Let it exit normally, "
    "or if it is a forked Python worker, import perfctr in it"
)
NO_VALUE = (
    "CUPTI gave no value: this GPU lacks the unit or link, is a shared MIG instance, "
    "or is a model on which NVIDIA allows only some counters"
)
GRAPH = (
    "flop counters in windows do not see CUDA graphs. Launch the kernels directly, "
    "or use TENSOR, which does"
)
PEER = "kernels that wait for a peer, such as NCCL's, are left out: counting them could deadlock"
PEER_GRAPH = "the graph may hold kernels that wait for a peer, so counting it could deadlock"
PART_UNSEEN = (
    "a small part of the work was never counted in this pass, and is left out. "
    "The interval allows for twice its share of the time; --replay counts it"
)
UNPATCHED = (
    "CUPTI did not patch the kernels, so the counter would read 0. "
    "Turn off torch.profiler, or whatever else traces kernels in this program"
)
OTHER_PROGRAM = (
    "another process used this GPU, and the interval allows for its work being in the counts. "
    "Use a GPU of your own, or --counting windows"
)
PART_OF_A_GPU = (
    "the program used a green context, which has only some of the SMs. Peaks, and so shares of "
    "peak, are not scaled to that part of the GPU"
)
POLLED = "the whole card's memory is read every 100 ms, which misses what is held for less"
NO_CALLBACKS = (
    "torch.profiler has run in this process, and other threads were too busy for perfctr to take "
    "CUPTI's callbacks back. Flops, kernels, lines, busy time and windows need those. Measure "
    "first, or in a new process"
)
NO_WORK = "the region gave the GPU no work to average over"


def filled_in(share: float, how: str) -> str:
    """The reason of a value for which that share of the time has no samples."""
    percent = f"{100 * share:.2g}%" if share < 0.99 else "over 99%"
    return (
        f"samples were lost, so {percent} of the time was not measured, and is filled in {how}. "
        "The interval allows for the heaviest work that the run has shown, but for no heavier"
    )


@dataclass
class Counted:
    """A region's counters.

    Adds and FMAs that share one pipe count err in opposite ways. `in_formulas` has such counters
    with their errors cut, so that those add up to the error of the flops.
    """

    values: dict[str, Value]
    in_formulas: dict[str, Value] = field(default_factory=dict)
    derived: Collection[str] = ()  # those that need the kernels' code
    kernel_time: Value | None = None  # in which any kernel ran, if the sampler tells


@dataclass
class Reach:
    """The most that some of a region's work can have counted. The `derived` counters have that on
    their pipe, and the least and the most that one count stands for in the region's kernels."""

    counted: dict[str, float] = field(default_factory=dict)
    derived: dict[str, tuple[float, float, float]] = field(default_factory=dict)


class Counts(ABC):
    @abstractmethod
    def counted(self, region: int, failure: str | None) -> Counted: ...

    def has_kernels(self, region: int) -> bool:
        """False if it is known only to copy."""
        return True

    def reach(self, region: int, seconds: float, calls: int, sets: Array) -> Reach:
        """In those seconds, whose counts went to the `sets` that are true. Only the sampler can
        give counts to the wrong region."""
        return Reach()
