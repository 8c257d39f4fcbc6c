"""The cost of --comm, and how well and how fast a replay predicts. Needs Open MPI, and no GPU.

Name sections to run only those. `links` needs root, to make four network namespaces on a bridge
of their own, which it removes afterwards.
"""

import argparse
import contextlib
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))

import jobs  # noqa: E402
from support import PERFCTR, mpirun  # noqa: E402

TRACING = [*PERFCTR, "-g", "TIME", "--comm", "-o", "r.%r.json"]
NODES, BRIDGE, SUBNET, RATE = 4, "perfctr-br", "10.213.0", 40e6
PAYLOAD = 1448 / 1514  # of an Ethernet frame with TCP's timestamps
OVER_TCP = (
    f"btl=tcp,self pml=ob1 mpi_yield_when_idle=1 btl_tcp_if_include={SUBNET}.0/24 "
    f"oob_tcp_if_include={SUBNET}.0/24 plm_rsh_no_tree_spawn=1 hwloc_base_binding_policy=none"
)
# These make the MPI do what the network file says that it does.
PLAIN = (
    "btl_tcp_eager_limit=1000000 btl_tcp_rndv_eager_limit=1000000 btl_tcp_max_send_size=2000000 "
    "btl_tcp_sndbuf=2000000 btl_tcp_rcvbuf=2000000 coll_tuned_use_dynamic_rules=1 "
    "coll_tuned_allreduce_algorithm=4"
)


def output(*command: object, folder: Path | None = None) -> str:
    return subprocess.check_output(list(map(str, command)), cwd=folder, text=True, timeout=600)


def built(folder: Path) -> Path:
    output("mpicc", "-O2", HERE / "messages.c", "-o", folder / "messages")
    return folder / "messages"


def predicted(folder: Path, *arguments: object) -> dict[str, dict[str, float]]:
    output(*PERFCTR, "predict", *arguments, "-o", "p.json", folder=folder)
    return dict(json.loads((folder / "p.json").read_text()))


def calls(folder: Path) -> Iterator[str]:
    steps, program = 2_000_000, built(folder)
    bare, traced = (
        statistics.median(
            float(
                output(
                    *mpirun(1),
                    "--bind-to",
                    "none",
                    *ours,
                    program,
                    "calls",
                    steps,
                    8,
                    folder=folder,
                )
            )
            for _ in range(3)
        )
        for ours in ([], TRACING)
    )
    yield f"A traced call: {(traced - bare) / steps / 5 * 1e6:.2f} us added (target: 0.5 us)"


def _inside(node: int, command: str) -> None:
    output("ip", "netns", "exec", f"perfctr-{node}", *command.split())


@contextlib.contextmanager
def _namespaces() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        output("ip", "link", "add", BRIDGE, "up", "type", "bridge")
        undo.callback(output, "ip", "link", "delete", BRIDGE)
        output("ip", "address", "add", f"{SUBNET}.254/24", "dev", BRIDGE)
        for node in range(1, NODES + 1):
            name = f"perfctr-{node}"
            output("ip", "netns", "add", name)
            undo.callback(output, "ip", "netns", "delete", name)
            pair = f"{name} up master {BRIDGE} type veth peer name e0 netns {name}"
            output("ip", "link", "add", *pair.split())
            _inside(node, f"ip address add {SUBNET}.{node}/24 dev e0")
            for device in ("lo", "e0"):
                _inside(node, f"ip link set {device} up")
        yield


def _on_the_nodes(folder: Path, settings: str, *command: object) -> str:
    """Each namespace gets a host name too, or Open MPI would take them for one node."""
    agent = folder / "enter"
    agent.write_text(
        "#!/bin/sh\nname=perfctr-${1##*.}; shift\n"
        'exec ip netns exec $name unshare --uts sh -c "hostname $name; $*"\n'
    )
    agent.chmod(0o700)
    pairs = [each.split("=") for each in f"{OVER_TCP} {settings} plm_rsh_agent={agent}".split()]
    hosts = ",".join(f"{SUBNET}.{node}" for node in range(1, NODES + 1))
    options = ["--host", hosts, *(word for pair in pairs for word in ("--mca", *pair))]
    return output(*mpirun(NODES), *options, *command, folder=folder)


def links(folder: Path) -> Iterator[str]:
    """The network file has the links' rate, and nothing that was fitted."""
    program = built(folder)
    network = f"ranks_per_node: 1\nbetween_nodes: {{latency: 0, bandwidth: {RATE / 8 * PAYLOAD}}}\n"
    for title, settings, more in (
        ("Eager sends, Reno, a ring", PLAIN, "eager_limit: 1000000\nallreduce: ring"),
        ("The MPI's defaults", "", "eager_limit: 65536"),
    ):
        (folder / "n.yaml").write_text(network + more)
        errors = []
        for pattern in ("halo", "overlapped", "allreduce"):
            command = [program, pattern, 40, 200_000]
            with _namespaces():
                _on_the_nodes(folder, settings, *TRACING, *command)
                for node in range(1, NODES + 1):
                    _inside(
                        node,
                        f"tc qdisc replace dev e0 root tbf rate {RATE:.0f} burst 8kb limit 4mb",
                    )
                    if settings:
                        _inside(node, f"ip route change {SUBNET}.0/24 dev e0 congctl reno")
                truth = float(_on_the_nodes(folder, settings, *command))
            found = predicted(folder, *folder.glob("r.*.json"), "--network", "n.yaml")["job_time"]
            off, interval = found["value"] / truth - 1, found["error"] / truth
            errors.append(f"{pattern} {off:+.1%} (±{interval:.0%})")
        yield f"{title}: {', '.join(errors)}"


def replay(folder: Path) -> Iterator[str]:
    """A halo with four neighbours and an all-reduce in each step."""
    ranks, program = 1024, jobs.halo(100, 100_000, distances=(1, 32))
    for rank in range(ranks):
        program(own := jobs.Rank(rank, ranks))
        result = jobs.Result(communication=[own.finished()], ranks=[rank])
        (folder / f"r.{rank}.json").write_text(result.to_json())
    (folder / "n.yaml").write_text(
        "ranks_per_node: 1\nbetween_nodes: {latency: 2e-6, bandwidth: 25e9}"
    )
    began = time.perf_counter()
    predicted(folder, *folder.glob("r.*.json"), "--network", "n.yaml")
    seconds = time.perf_counter() - began
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
    yield f"{ranks} ranks and 100 steps: {seconds:.1f} s, {megabytes:.0f} MB (target: 20 s, 500 MB)"


def main() -> None:
    sections = {section.__name__: section for section in (calls, links, replay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    chosen = parser.parse_args().sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"no section {', '.join(unknown)}")
    for section in chosen:
        with tempfile.TemporaryDirectory() as name:
            for line in sections[section](Path(name)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
