"""The replay against textbook costs and against SimGrid, on synthetic traces."""

import random
import shutil
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from jobs import Rank, halo, job
from pytest import approx

from perfctr import PerfctrError
from perfctr.analysis.communication.functions import COLLECTIVES
from perfctr.analysis.communication.job import Job
from perfctr.analysis.communication.trace import pack, unpack
from perfctr.analysis.communication.waiting import Waits
from perfctr.insight.replay import simgrid
from perfctr.insight.replay.collectives import Member, rounds
from perfctr.insight.replay.network import Link, Network, find_network, shipped, unlimited
from perfctr.insight.replay.predict import predict_job

LATENCY, BANDWIDTH, LARGE = 1e-4, 1e9, 1 << 23
NETWORK = Network("test", 1, None, Link(LATENCY, BANDWIDTH))
SIMGRID = partial(simgrid.replay, platform=None, hosts=None)
with_simgrid = pytest.mark.skipif(not shutil.which("smpirun"), reason="needs SimGrid")


def seconds(result, network=NETWORK, engine=None, key="job_time"):
    return predict_job(result, network, engine=engine).values[key].value


@pytest.mark.parametrize("name", COLLECTIVES)
@pytest.mark.parametrize("count", [1, 2, 5, 8, 12])
@pytest.mark.parametrize("size", [8, LARGE])
def test_every_message_of_a_collective_has_a_receiver(name, count, size):
    sent, received = Counter(), Counter()
    blocks = dict.fromkeys(range(0, count, 2), size) if name[-1] in "vw" else {}
    for rank in range(count):
        to_me = dict.fromkeys(range(count), size) if rank in blocks else {}
        member = Member(rank, count, count // 3, size, to_me if "toall" in name else blocks, blocks)
        for sends, sources in rounds(name, member, "auto"):
            sent.update((rank, peer) for peer, _ in sends)
            received.update((peer, rank) for peer in sources)
    assert sent == received
    assert {rank for pair in sent for rank in pair} == set(range(count) if count > 1 else ())


@pytest.mark.parametrize(
    ("name", "size", "algorithm", "latencies", "sizes"),
    [
        ("Barrier", 0, "auto", 3, 0),
        ("Allreduce", 8, "auto", 3, 3),
        ("Allreduce", LARGE, "auto", 6, 2 * 7 / 8),
        ("Allreduce", LARGE, "ring", 14, 2 * 7 / 8),
        ("Allreduce", LARGE, "doubling", 3, 3),
        ("Bcast", LARGE, "auto", 6, 2 * 7 / 8),
        ("Reduce", LARGE, "auto", 3, 3),
        ("Allgather", LARGE, "auto", 3, 7),
        ("Alltoall", LARGE, "auto", 7, 7),
        ("Gather", LARGE, "auto", 1, 7),
        ("Scatter", LARGE, "auto", 1, 7),
    ],
)
def test_a_collective_of_eight_ranks_costs_what_textbooks_say(
    name, size, algorithm, latencies, sizes
):
    result = job(8, lambda own: own.collective(name, size))
    found = seconds(result, replace(NETWORK, allreduce=algorithm))
    assert found == approx(latencies * LATENCY + sizes * size / BANDWIDTH, rel=0.001)


@pytest.mark.parametrize(
    ("changes", "hidden"),
    [({}, False), ({"progress": "background"}, True), ({"eager_limit": LARGE}, True)],
)
def test_computing_hides_a_large_message_only_if_that_moves_meanwhile(changes, hidden):
    result = job(4, halo(1, LARGE, seconds=0.1, jitter=0, overlapped=True))
    expected = 0.1 + 2 * LATENCY + (2 * LARGE / BANDWIDTH + LATENCY) * (not hidden)
    assert seconds(result, replace(NETWORK, **changes)) == approx(expected, rel=0.001)


def test_ranks_of_a_node_use_their_own_links_and_share_the_node_s():
    def program(distance, own):
        own.receive(own.rank ^ distance)
        own.send(own.rank ^ distance, LARGE)
        own.wait()

    network = replace(NETWORK, ranks_per_node=2, within_node=Link(0, 10 * BANDWIDTH))
    assert seconds(job(4, partial(program, 1)), network) == approx(LARGE / BANDWIDTH / 10)
    assert seconds(job(4, partial(program, 2)), network) == approx(2 * LARGE / BANDWIDTH + LATENCY)


def test_the_parts_add_up_and_a_late_rank_makes_the_others_wait():
    def program(own):
        own.compute(1 if own.rank else 3)
        own.collective("Allreduce", LARGE, until=4 * 10**9 + 10**6)

    found = {key: v.value for key, v in predict_job(job(2, program), NETWORK).values.items()}
    transfer = LARGE / BANDWIDTH + 2 * LATENCY
    parts = [found[key] for key in ("job_time", "host_time", "waiting_time", "network_time")]
    assert parts == approx([3 + transfer, 2, 1, transfer])
    assert (found["gpu_time"], found["replay_error"]) == (None, approx(0, abs=0.01))


@with_simgrid
@pytest.mark.parametrize("size", [1000, 100_000, 3 * 10**9])
@pytest.mark.parametrize("overlapped", [False, True])
def test_the_engines_agree_where_no_link_is_shared(size, overlapped):
    result = job(12, halo(20, size, overlapped=overlapped))
    assert seconds(result, engine=SIMGRID) == approx(seconds(result), rel=0.01)


@with_simgrid
def test_a_platform_of_one_s_own_with_a_shared_backbone(tmp_path):
    (platform := tmp_path / "cluster.xml").write_text(
        '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
        '<platform version="4.1"><cluster id="c" prefix="n" suffix="" radical="0-3" speed="1f" '
        'bw="10GBps" lat="0s" bb_bw="1GBps" bb_lat="0s"/></platform>'
    )
    result = job(4, halo(1, LARGE, seconds=0))
    engine = partial(simgrid.replay, platform=platform, hosts=None)
    assert seconds(result, unlimited("c"), engine) == approx(8 * LARGE / 1e9, rel=0.01)
    platform.write_text("<platform")
    with pytest.raises(PerfctrError, match="SimGrid did not finish"):
        seconds(result, unlimited("c"), engine)


def test_what_cannot_be_replayed_is_named_by_rank_and_call():
    def relies_on_buffering(own):
        own.send(1 - own.rank, LARGE, "MPI_Send")
        own.receive(1 - own.rank, "MPI_Recv")

    def damaged():
        result = job(2, halo(1, 8))
        result.communication[1].trace.calls = result.communication[1].trace.blocks[::-1]
        return result

    for result, words in (
        (job(2, relies_on_buffering), r"deadlocks in rank 0's MPI_Send \(call 2, in 'all'\)"),
        (job(2, lambda own: own.receive(0, "MPI_Recv")), "rank 0's MPI_Recv .* rank 0 lacks"),
        (job(2, lambda own: own.rank and own.collective("Bcast", 8)), "rank 1's MPI_Bcast"),
        (job(2, lambda own: own.collective(["Bcast", "Scan"][own.rank], 8)), "rank 1's MPI_Scan"),
        (damaged(), "trace of rank 1 is damaged"),
    ):
        with pytest.raises(PerfctrError, match=words):
            seconds(result)
    assert seconds(job(2, relies_on_buffering), replace(NETWORK, eager_limit=LARGE)) > 0


@pytest.mark.parametrize("ahead", [0, 7 * 10**12, -(10**8)])
def test_waiting_is_right_across_nodes_whose_clocks_differ(ahead):
    """Rank 1 enters MPI_Init's end 3 ms after rank 0, and computes 10 ms more in each step."""
    ranks = Rank(0, 2, "one"), Rank(1, 2, "two", 10**9 + ahead + 3 * 10**6)
    for _ in range(10):
        ranks[1].compute(0.01)
        left = ranks[1].now + 20_000
        ranks[0].collective("Barrier", 0, until=left - ahead)
        ranks[1].collective("Barrier", 0, until=left)
        ranks[0].compute(1e-4), ranks[1].compute(1e-4)
    for rank, until in zip(ranks, (-ahead, 0), strict=True):
        rank.collective("Barrier", 0, until=ranks[1].now + 20_000 + until)
    waits = Waits(Job([rank.finished() for rank in ranks]))
    waited, doubt, *_ = waits.by_region(0)["all"]
    assert waited == approx(0.103, rel=0.002)
    assert doubt < 0.01 * waited
    assert waits.straggler().rank == 1


def test_network_files(tmp_path):
    assert {find_network(name).source for name in shipped()} == {"datasheet"}
    (path := tmp_path / "n.yml").write_bytes(
        "Ranks_Per_Node: 4\r\nwithin_node: &a {latency: 1e-6, BANDWIDTH: 2 * 10^9}\r\n"
        "between_nodes: {<<: *a, latency: 2e-6}".encode("utf-16")
    )
    network = find_network(str(path))
    assert (network.name, network.between_nodes) == ("n", Link(2e-6, 2e9))
    path.write_text(network.to_yaml())
    assert find_network(str(path)) == network
    for text, words in (
        ("", "is empty"),
        ("ranks_per_node: 1.5", "line 1: ranks_per_node cannot be '1.5'"),
        ("ranks_per_node: 1\nbetween_node: {}", "line 2: .*Did you mean between_nodes"),
        ("ranks_per_node: 1\nwithin_node: {latency: 2, bandwidth: 1e9}", "in seconds"),
        ("ranks_per_node: 1\nwithin_node: {latency: 0, bandwidth: 200}", "25e9 for 200 Gbit/s"),
        ("ranks_per_node: 1\nwithin_node: {latency: 0}", "'bandwidth' is missing"),
        ("ranks_per_node: 1\nprogress: yes", "calls or background"),
        ("format: 2", "Upgrade"),
        ("ranks_per_node: 1", "need 'between_nodes'"),
    ):
        path.write_text(text)
        with pytest.raises(PerfctrError, match=words):
            find_network(str(path)).require_links(2)
    with pytest.raises(PerfctrError, match="Did you mean slingshot-11"):
        find_network("slingshot")


@pytest.mark.filterwarnings("error")
def test_a_trace_with_any_byte_changed_is_replayed_or_refused():
    chance, outcomes = random.Random(1), Counter()
    for _ in range(300):
        result = job(3, halo(2, chance.choice([8, LARGE])))
        trace = chance.choice(result.communication).trace
        tables = unpack(trace)
        raw = chance.choice(tables[:2]).view("u1")
        raw[chance.randrange(len(raw))] = chance.choice([0, 1, 2, 255])
        trace.calls, trace.transfers, _, _ = pack(tables)
        try:
            outcomes[seconds(result) > 0] += 1
        except PerfctrError:
            outcomes["refused"] += 1
    assert outcomes.keys() == {True, "refused"}
