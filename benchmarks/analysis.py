"""The time and memory that it takes to analyse an hour of ENERGY with a million calls.

Needs no GPU: the run folder is synthetic. One more region encloses all the calls.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

import perfctr
from perfctr.analysis.energy.response import H100
from perfctr.groups.library import find_group
from perfctr.nvidia.driver import uuid_text
from perfctr.recording import journal as j
from perfctr.recording.folder import MANIFEST, POWER, Manifest

CALLS, SECONDS, IDLE = 1_000_000, 3600, 120
WATTS = {"forward": 600, "backward": 450, "optimizer": 300}


def with_text(kind: int, number: int, text: str) -> bytes:
    parts = [text[at : at + j.TEXT_PER_RECORD] for at in range(0, len(text), j.TEXT_PER_RECORD)]
    first = np.array([(kind, 0, 0, number, 0, 0, len(text))], j.RECORD).tobytes()
    return first + b"".join(bytes([j.TEXT]) + part.encode().ljust(31, b"\0") for part in parts)


def write_journal(path: Path, times: np.ndarray, regions: np.ndarray) -> None:
    nanoseconds = (times * 1e9).astype(np.int64)
    gap, start, span, stop = (records := np.zeros((CALLS, 4), j.RECORD)).T
    start["kind"], stop["kind"], span["kind"] = j.START, j.STOP, j.SPAN
    start["id"] = stop["id"] = regions + 1
    start["a"], stop["a"], span["a"] = *nanoseconds.T, 2 * np.arange(CALLS) + 2
    span["flags"], span["b"], span["c"] = j.SPAN_LAST, stop["a"] - start["a"], stop["a"]
    gap["kind"], gap["flags"], gap["a"], gap["c"] = j.SPAN, j.SPAN_LAST, span["a"] - 1, start["a"]
    gap["b"][1:] = start["a"][1:] - stop["a"][:-1]
    outer, last = len(WATTS) + 1, stop["a"][-1]
    with path.open("wb") as file:
        file.write(j.HEADER.pack(j.MAGIC, j.FORMAT, 1, 0))
        file.writelines(with_text(j.NAME, n + 1, name) for n, name in enumerate([*WATTS, "all"]))
        file.write(with_text(j.ATTACH, 0, "0" * 32 + "Synthetic"))
        np.array([(j.START, 0, 0, outer, start["a"][0], 0, 0)], j.RECORD).tofile(file)
        records.tofile(file)
        closing = (j.SPAN, 0, j.SPAN_LAST, 0, 2 * CALLS + 1, 0, last)
        ending = [
            closing,
            (j.STOP, 0, 0, outer, last, 0, 0),
            (j.DETACH, 0, 0, 0, 2 * CALLS + 2, 0, 0),
        ]
        np.array(ending, j.RECORD).tofile(file)


def write_power(path: Path, times: np.ndarray, regions: np.ndarray) -> None:
    above = (np.array([*WATTS.values()])[regions] - IDLE) * np.diff(times).ravel()
    joules = np.column_stack([np.cumsum(above) - above, np.cumsum(above)]).ravel()
    watts = IDLE + np.diff(np.interp(np.arange(0, SECONDS + 2, 1e-3), times.ravel(), joules)) * 1e3
    memory = np.exp(-np.arange(150) * 1e-3 / H100.memory)
    watts = np.convolve(watts, memory / memory.sum())[19 : len(watts) : 20]
    samples = np.column_stack([0.02 * np.arange(1, len(watts) + 1) + H100.lag, watts]).round(6)
    state = {"sm_clock": 1980e6, "memory_clock": 2619e6, "temperature": 50, "reasons": 0, "busy": 9}
    with path.open("w") as file:
        for some in np.array_split(samples, SECONDS * 10):
            line = {"samples": some.tolist(), "state": {"time": some[-1, 0], **state}}
            print(json.dumps({"uuid": uuid_text(bytes(16)), **line}), file=file)


def write_folder(folder: Path) -> None:
    random = np.random.default_rng(1)
    lengths = random.exponential(1, (CALLS, 2)) * [0.2, 0.8]
    times = 1 + (np.cumsum(lengths) * SECONDS / lengths.sum()).reshape(-1, 2)
    regions = random.integers(len(WATTS), size=CALLS)
    (folder / "step-0").mkdir()
    write_journal(folder / "step-0/1.journal", times, regions)
    write_power(folder / POWER, times, regions)
    group = {"name": "ENERGY", "origin": "ENERGY.yaml", "source": find_group("ENERGY").source}
    manifest = Manifest(["synthetic"], [group], False, [[]], {}, "", "", {}, [], [0])
    (folder / MANIFEST).write_text(json.dumps(asdict(manifest)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # A child would inherit this process's peak memory, so that has to stay small.
        writer = multiprocessing.Process(target=write_folder, args=[Path(folder)])
        writer.start()
        writer.join()
        command = [sys.executable, "-m", "perfctr", "report", folder, "-o", f"{folder}/r.json"]
        began = time.perf_counter()
        usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)[2]
        seconds = time.perf_counter() - began
        result = perfctr.load(command[-1])
    off = max(abs(result[name]["mean_power"].value / watts - 1) for name, watts in WATTS.items())
    print(f"{seconds:.1f} s (target 10 s), {usage.ru_maxrss * 1024e-6:.0f} MB (target 500 MB)")
    print(f"mean power within {off:.2%} of the truth")


if __name__ == "__main__":
    main()
