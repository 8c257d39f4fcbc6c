"""A whole job's time on another network and GPU. docs/communication.md describes the method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.communication.job import Job
from perfctr.insight.replay import embedded
from perfctr.insight.replay.measured import fitted_network
from perfctr.insight.replay.network import Network
from perfctr.insight.replay.programs import Programs
from perfctr.insight.roofline.predict import Prediction
from perfctr.model.intervals import Array
from perfctr.model.result import Result
from perfctr.model.value import Value, estimated, exact, unavailable

NETWORK_ERROR = 0.2  # the wrong algorithm for an all-reduce has been seen to cost 16 to 18%
NOTABLE = 0.01  # of the job's time, which gets a note
NO_GPU_TIME = (
    "no GPU work was seen. If there was any, it is in the host's time: add a counter group"
)
LABELS = {
    "measured_time": "Measured",
    "job_time": "Predicted",
    "gpu_time": "GPU",
    "host_time": "Host",
    "network_time": "Network",
    "waiting_time": "Waiting",
    "replay_error": "Error of a replay on the measured machine",
}


@dataclass
class JobPrediction:
    """The four parts are means over the ranks, and add up to `job_time`."""

    ranks: int
    values: dict[str, Value]
    notes: list[str] = field(default_factory=list)


class _Stretches:
    """The seconds before each call: the host's, the GPU's, and those in calls that keep theirs."""

    def __init__(self, job: Job) -> None:
        self._job, calls = job, job.calls
        self.unmodelled = np.roll((calls["end"] - calls["start"]) * job.unmodelled, 1) / 1e9
        self.whole = np.maximum(calls["start"] - np.roll(calls["end"], 1), 0) / 1e9
        self.whole[job.firsts.calls[:-1]] = self.unmodelled[job.firsts.calls[:-1]] = 0
        # A rank with several GPUs waits for them together.
        busy = self._before_calls(job.gpu["nanoseconds"] / 1e9)
        share = np.minimum(self.whole / np.maximum(busy, 1e-12), 1)
        self._gpu = job.gpu["nanoseconds"] / 1e9 * share[job.gpu["call"]]
        self.host = self.whole - busy * share

    def _before_calls(self, seconds: Array) -> Array:
        return np.bincount(self._job.gpu["call"], seconds, len(self._job.calls)).astype(float)

    def on_gpu(self, predictions: Sequence[Prediction] | None) -> tuple[Array, Array, Array]:
        """The GPU's time there, its error, and the part that has no prediction and is as measured.

        A set of regions takes the speed-up of the shortest of them that has one.
        """
        job, found = self._job, {}
        for p in predictions or ():
            if (here := p.region.number("gpu_time")) and p.time.value is not None:
                found[p.region.name] = here, p.time.value / here, (p.time.error or 0) / here, 0
        unknown = (0, 1, 0, 0) if predictions is None else (0, 1, 1, 1)
        sets = [names for trace in job.traces for names in trace.sets]
        factors = [min((found[n] for n in names if n in found), default=unknown) for names in sets]
        firsts = np.cumsum([0, *(len(trace.sets) for trace in job.traces)])
        _, scale, error, left = np.array(factors)[firsts[job.rank_of.gpu] + job.gpu["set"]].T
        seconds = self._gpu
        return self._before_calls(seconds * scale), seconds * error, seconds * left


def predict_job(
    result: Result,
    network: Network,
    predictions: Sequence[Prediction] | None = None,
    engine: Callable[[Programs], float] | None = None,
) -> JobPrediction:
    """`predictions` are for another GPU. Another `engine` changes only the network's part."""
    job = Job(result.communication)
    network.require_links(job.size)
    stretches, count = _Stretches(job), job.size
    gpu, gpu_errors, unpredicted = stretches.on_gpu(predictions)
    computing = gpu + stretches.host + stretches.unmodelled
    programs = Programs(job, computing, network)
    outcome = embedded.replay(programs)
    ended = max(outcome.ended)
    seconds = engine(programs) if engine else ended

    firsts, lasts = job.firsts.calls[:-1], job.firsts.calls[1:] - 1
    measured = float((job.calls["start"][lasts] - job.calls["end"][firsts]).max()) / 1e9
    as_run = Programs(job, stretches.whole + stretches.unmodelled, fitted_network(programs))
    missed = max(embedded.replay(as_run).ended) / measured - 1 if measured > 0 else 0

    on_gpu, unmodelled = gpu.sum() / count, stretches.unmodelled.sum() / count
    host = stretches.host.sum() / count + unmodelled
    waiting = min(
        ended + (sum(outcome.waiting) - sum(outcome.ended)) / count, seconds - on_gpu - host
    )
    on_network = max(round(seconds - on_gpu - host - waiting, 9), 0)
    # The slowest rank sets the time, so its errors count in full.
    gpu_error = np.bincount(job.rank_of.gpu, gpu_errors, count).max()
    network_error = NETWORK_ERROR * (seconds - np.bincount(job.rank_of.calls, computing).max())
    error = abs(missed) * seconds + gpu_error + unmodelled + max(network_error, 0)
    values = {
        "measured_time": exact(measured),
        "job_time": estimated(seconds, error),
        "gpu_time": estimated(on_gpu, gpu_error) if len(job.gpu) else unavailable(NO_GPU_TIME),
        "host_time": estimated(host, unmodelled),
        "network_time": estimated(on_network, NETWORK_ERROR * on_network),
        "waiting_time": estimated(max(waiting, 0), min(error, max(waiting, 0))),
    }
    named = {key: value.named(LABELS[key], "s") for key, value in values.items()}
    named["replay_error"] = exact(100 * missed).named(LABELS["replay_error"], "%")
    notes = (
        (unmodelled, "in MPI calls that are not modelled"),
        (unpredicted.sum() / count, "of GPU work that has no prediction"),
    )
    kept = [
        f"{part:.3g} s {what} are as measured, and the interval allows for all of that."
        for part, what in notes
        if part > NOTABLE * seconds
    ]
    return JobPrediction(count, named, kept)
