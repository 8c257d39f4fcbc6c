"""A trace in the JSON Trace Event Format, which Perfetto opens. Its times are in microseconds."""

import json
from collections.abc import Iterator
from typing import Any

from perfctr.model.errors import UsageError
from perfctr.model.result import Result
from perfctr.report import tree
from perfctr.report.text import printable

Event = dict[str, Any]
HOST, STREAM_TRACKS, GAP_TRACKS, PROCESSES_OF_A_RANK = 1, 500_000, 1_000_000, 100


def _process(gpu: int | None, rank: int | None = None) -> int:
    own = HOST if gpu is None else HOST + 1 + gpu
    return own if rank is None else own + (rank + 1) * PROCESSES_OF_A_RANK


def _process_name(process: int, result: Result) -> str:
    rank, own = divmod(process, PROCESSES_OF_A_RANK)
    gpu = own - HOST - 1
    card = next((f": {each.name}" for each in result.gpus if each.index == gpu), "")
    return f"Rank {rank - 1}, " * bool(rank) + ("Host" if own == HOST else f"GPU {gpu}{card}")


def _naming(what: str, process: int, thread: int, name: str) -> Event:
    arguments = {"name": printable(name)}
    return {"ph": "M", "name": f"{what}_name", "pid": process, "tid": thread, "args": arguments}


def _counter(process: int, seconds: float, name: str, number: float) -> Event:
    at = {"pid": process, "ts": round(max(seconds, 0) * 1e6, 3)}
    return {"ph": "C", "name": printable(name), **at, "args": {"value": number}}


def _calls(result: Result) -> Iterator[Event]:
    """Each region has a track of its own, as regions may overlap without nesting."""
    places = {(n.region.name, n.region.gpu): i for i, n in enumerate(tree.nodes(result))}
    on_streams = {name for stream in result.streams for name in stream.names}
    lanes = (own for own in result.activity if own.region not in on_streams)
    ordered = sorted(lanes, key=lambda own: places.get((own.region, own.gpu), 0))
    for track, own in enumerate(ordered, 100):
        process = _process(None if own.on_host else own.gpu, own.rank)
        name, at = printable(own.region), {"pid": process, "tid": track}
        yield _naming("thread", at["pid"], track, own.region)
        for start, end, calls, busy in zip(own.starts, own.ends, own.calls, own.busy, strict=True):
            times = {"ts": max(start, 0) / 1e3, "dur": max(end - start, 0) / 1e3}
            joined = {"args": {"calls": calls, "busy_us": busy / 1e3}} if calls > 1 else {}
            yield {"ph": "X", "name": name, **at, **times, **joined}


def _streams(result: Result) -> Iterator[Event]:
    for track, own in enumerate(result.streams, STREAM_TRACKS):
        at = {"pid": _process(own.gpu, own.rank), "tid": track}
        yield _naming("thread", at["pid"], track, f"Stream {own.number}")
        names, reach = list(map(printable, own.names)), 0
        for kernel, start, end in zip(own.kernels, own.starts, own.ends, strict=True):
            start, reach = max(start, reach), max(start, end, reach)  # they can overlap a little
            yield {
                "ph": "X",
                "name": names[kernel],
                **at,
                "ts": start / 1e3,
                "dur": (reach - start) / 1e3,
            }


def _counters(result: Result) -> Iterator[Event]:
    """A counter's value holds from its event on, so each goes at the start of its period."""
    for curve in result.power:
        starts = [curve.start, *curve.seconds]
        for start, watts in zip(starts, curve.watts, strict=False):
            yield _counter(_process(curve.gpu, curve.rank), start, "Power (W)", watts)
    begun = set()
    for row in result.timeline:
        for key, value in row.metrics.items():
            name = (value.label or key) + f" ({value.unit})" * bool(value.unit)
            if value.value is not None:
                begun.add((row.gpu, key))
                yield _counter(_process(row.gpu), row.start, name, value.value)
            elif (row.gpu, key) in begun:  # the counter would seem to keep its last value
                track = GAP_TRACKS + list(row.metrics).index(key)
                at = {"pid": _process(row.gpu), "tid": track, "ts": row.start * 1e6}
                name = printable(f"{name}: not measured")
                yield {"ph": "X", "name": name, **at, "dur": (row.end - row.start) * 1e6}


def render(result: Result) -> str:
    events = [*_calls(result), *_streams(result), *_counters(result)]
    if not events:
        raise UsageError(
            "this result has no times of calls and no timeline to make a trace of. "
            "Use the result of one run, or those of one job's ranks."
        )
    used = sorted({event["pid"] for event in events})
    headings = [_naming("process", pid, pid, _process_name(pid, result)) for pid in used]
    lines = ",\n".join(map(json.dumps, [*headings, *events]))
    return f'{{"displayTimeUnit": "ns", "traceEvents": [\n{lines}\n]}}\n'
