"""Runs the same steps on SimGrid, which shares links fairly and knows real topologies.

It gets only point-to-point messages: its replay ignores communicators, and allocates the buffers
of collectives.
"""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from perfctr.insight.replay.network import Network
from perfctr.insight.replay.programs import Programs
from perfctr.model.errors import CannotMeasure, UsageError

# These turn off its corrections for one particular cluster's TCP.
SETTINGS = (
    "smpi/bw-factor:0:1",
    "smpi/lat-factor:0:1",
    "network/crosstraffic:0",
    "network/TCP-gamma:0",
    "network/weight-S:0",
)
LARGEST = 2**31 - 1  # of a message. A larger one is sent in parts
PRECISION = 1e-8  # seconds. Events that are closer than this happen at once, which saves time


def require() -> None:
    if not shutil.which("smpirun"):
        raise CannotMeasure(
            "--engine simgrid needs SimGrid's smpirun on PATH. Debian has it in libsimgrid-dev."
        )


def _sizes(programs: Programs) -> dict[int, tuple[int, int]]:
    """Each message's first tag and its bytes, by its key."""
    found, tag = {}, 0
    for rank in range(programs.job.size):
        for _, sends, *_ in programs.steps(rank):
            for key, _, size, _ in sends:
                found[key], tag = (tag, size), tag + size // LARGEST + 1
    return found


def _lines(
    programs: Programs, rank: int, sizes: dict[int, tuple[int, int]], pairs: set[tuple[int, int]]
) -> Iterator[str]:
    def parts(key: int) -> Iterator[tuple[int, int]]:
        tag, size = sizes[key]
        return ((tag + n, min(size - n * LARGEST, LARGEST)) for n in range(size // LARGEST + 1))

    posted: dict[int, list[str]] = {}
    yield "init"
    for seconds, sends, receives, awaited, *_ in programs.steps(rank):
        if seconds:
            yield f"sleep {seconds:.9f}"
        for key, sender in (each for each in receives if each[1] != rank):
            yield from (f"irecv {sender} {tag} {size}" for tag, size in parts(key))
            posted[key] = [f"wait {sender} {rank} {tag}" for tag, _ in parts(key)]
        for key, receiver, _, eager in (each for each in sends if each[1] != rank):
            pairs.add((rank, receiver))
            waits = [f"wait {rank} {receiver} {tag}" for tag, _ in parts(key)]
            detached = eager and sizes[key][1] <= programs.network.eager_limit
            action = "send" if detached else "isend"
            yield from (f"{action} {receiver} {tag} {size}" for tag, size in parts(key))
            posted[key] = waits * (not detached)
        for key in awaited:
            yield from posted.pop(key, ())
    yield "finalize"


def _platform(network: Network, count: int, pairs: set[tuple[int, int]]) -> Iterator[str]:
    """Each rank is a host. It and its node have a link each way, with half of the latency."""
    yield '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">'
    yield '<platform version="4.1"><zone id="job" routing="Full">'
    yield from (f'<host id="h{rank}" speed="1f"/>' for rank in range(count))
    for level, link in (("rank", network.within_node), ("node", network.between_nodes)):
        for name in (f"{level}{n}{way}" for n in range(count) for way in ("out", "in")):
            if link:
                figures = f'bandwidth="{link.bandwidth:f}Bps" latency="{link.latency / 2:.12f}s"'
                yield f'<link id="{name}" {figures}/>'
    for pair in sorted(pairs):
        first, second = (rank // network.ranks_per_node for rank in pair)
        level, ends = ("rank", pair) if first == second else ("node", (first, second))
        links = f'<link_ctn id="{level}{ends[0]}out"/><link_ctn id="{level}{ends[1]}in"/>'
        yield f'<route src="h{pair[0]}" dst="h{pair[1]}" symmetrical="NO">{links}</route>'
    yield "</zone></platform>"


def replay(programs: Programs, platform: Path | None, hosts: Path | None) -> float:
    """The job's seconds, on the user's `platform` or on one that is made from the network."""
    count, sizes, pairs = programs.job.size, _sizes(programs), set[tuple[int, int]]()
    with tempfile.TemporaryDirectory(prefix="simgrid-") as name:

        def written(file: str, lines: Iterator[str]) -> Path:
            with Path(name, file).open("w") as output:
                output.writelines(f"{line}\n" for line in lines)
            return Path(name, file)

        for rank in range(count):
            written(str(rank), (f"{rank} {line}" for line in _lines(programs, rank, sizes, pairs)))
        if not platform:
            platform = written("platform.xml", _platform(programs.network, count, pairs))
            hosts = written("hosts", (f"h{rank}" for rank in range(count)))
        limit = min(programs.network.eager_limit + 1, LARGEST)
        limits = (f"smpi/{key}-thresh:{limit}" for key in ("async-small", "send-is-detached"))
        command = ["smpirun", "-np", count, "-platform", platform.absolute()]
        command += ["-hostfile", hosts.absolute()] if hosts else []
        command += ["-replay", written("traces", map(str, range(count)))]
        command += [f"--cfg={each}" for each in (*SETTINGS, *limits, f"surf/precision:{PRECISION}")]
        command += ["--log=smpi_replay.fmt:%.9r%e%m%n"]
        done = subprocess.run(
            list(map(str, command)), cwd=name, capture_output=True, errors="replace"
        )
    if not (found := re.search(r"([\d.]+) Simulation time", done.stderr)):
        said = [line for line in (done.stderr + done.stdout).splitlines() if "/INFO]" not in line]
        raise UsageError("SimGrid did not finish the replay. It said:\n" + "\n".join(said[:5]))
    return float(found[1])
