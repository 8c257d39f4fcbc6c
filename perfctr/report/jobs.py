"""A job's predicted time, as a table and as JSON."""

from typing import Any

from perfctr.insight.replay.network import Network
from perfctr.insight.replay.predict import JobPrediction
from perfctr.model.stored import plain
from perfctr.report.grid import Notes, grid
from perfctr.report.text import brief, printable

PARTS = ("gpu_time", "host_time", "network_time", "waiting_time")


def as_object(found: JobPrediction, about: dict[str, str | None]) -> dict[str, Any]:
    values = {key: plain(value) for key, value in found.values.items()}
    return {**values, "ranks": found.ranks, **about, "notes": found.notes}


def records(found: JobPrediction) -> list[dict[str, Any]]:
    fields = "value", "unit", "quality", "error", "reason"
    return [
        {"name": key, **{name: getattr(value, name) for name in fields}}
        for key, value in found.values.items()
    ]


def render(found: JobPrediction, network: Network, gpu: str | None) -> str:
    notes, whole, rows = Notes(), found.values["job_time"].value, []
    for key in ("measured_time", "job_time", *PARTS):
        value, is_part = found.values[key], key in PARTS
        share = (
            f"{value.value / whole:.0%}" if is_part and whole and value.value is not None else ""
        )
        rows.append([". " * is_part + value.label, brief(value) + notes.mark(value.reason), share])
    where = f"{printable(network.name)} ({network.source})"
    missed = found.values["replay_error"].value
    lines = [
        f"{found.ranks} rank{'s' * (found.ranks > 1)} on {where}"
        + (f", with {printable(gpu)}" if gpu else ""),
        grid(["From MPI_Init to MPI_Finalize", "Time", "Share"], *rows),
        *notes.lines(),
        f"A replay of the measured machine is {missed:+.1f}% off, which the interval includes.",
        *found.notes,
    ]
    return "\n".join(lines) + "\n"
