"""Energy of short regions, utilisation, timelines and the stethoscope."""

import json
import subprocess
import sys

import pytest
from support import ROOT

import perfctr

pytestmark = pytest.mark.gpu
N = 2**27
KERNELS = ("triad", "fma")


@pytest.fixture(scope="module")
def steady(kernels):
    """Each kernel as one call of 1 to 1.5 s."""
    results = []

    def run(card):
        if not results:
            results.append(
                card.measure("-g ENERGY,UTIL", kernels, "triad,fma", "around", 1400).result
            )
        return results[0]

    return run


@pytest.mark.parametrize(("layout", "flag"), [("bursts", ""), ("cycle", "--pauses")])
def test_short_calls_draw_their_steady_power(card, kernels, steady, within, layout, flag):
    reference = steady(card)  # first, as each run replaces the result file
    run = card.measure(f"-g ENERGY {flag}", kernels, "triad,fma", layout, 330)
    for kernel in KERNELS:
        power = run[kernel]["mean_power"]
        truth = reference[kernel]["mean_power"].value
        within(f"{kernel} ±{power.error / power.value:.1%}", power, truth, 0.05)
    assert "pauses stopped" not in run.stderr


@pytest.fixture(scope="module")
def in_turns():
    return []


@pytest.mark.parametrize("turn", range(3))
@pytest.mark.parametrize("name", ["idle", "fma", "triad"])
def test_power_beside_counters_is_that_without_them(card, kernels, right, in_turns, name, turn):
    """The truth is the run just before, as the card warms up, and draws more for good once its
    counters have been used. Two runs measure what they add, and the third remembers it."""
    for groups in ("ENERGY", *["ENERGY", "ROOFLINE,ENERGY"] * 3) if not in_turns else ():
        run = card.measure(f"-g {groups}", kernels, "idle,fma,triad", "around", 1500)
        in_turns.append(run.result)
    before, result = in_turns[1 + 2 * turn : 3 + 2 * turn]
    assert "that counting adds" in result.gpus[0].power_sensor
    truth = before[name]["mean_power"].value
    right(name, result[name]["mean_power"], truth, width=0.12 if name == "idle" else 0.08)


def test_pauses_leave_the_time_in_which_the_gpu_waits_for_the_host(card, within):
    pytest.importorskip("cupy")
    code = """
        import cupy, perfctr
        a = cupy.ones(2**27)
        a.fill(2)
        for pauses in (False, True):
            with perfctr.measure("ENERGY", pauses=pauses) as run:
                for _ in range(80):
                    with region("step"):
                        time.sleep(0.005)
                        a.fill(3)
                        cupy.cuda.Device().synchronize()
            open(f"{pauses}.json", "w").write(run.result.to_json())
    """
    subprocess.run(card.script(code), env=card.environment, cwd=card.folder, check=True)
    plain, paused = (perfctr.load(card.folder / f"{flag}.json")["step"] for flag in (False, True))
    within("time", paused["gpu_time"], plain["gpu_time"].value, 0.05)


def test_a_fixed_loop_s_intervals_hold_the_steady_power(card, kernels, steady, within):
    reference = steady(card)
    run = card.measure("-g ENERGY", kernels, "triad,fma", "cycle", 200)
    for kernel in KERNELS:
        power, truth = run[kernel]["mean_power"], reference[kernel]["mean_power"].value
        within(f"{kernel} ±{power.error / power.value:.1%}", power, truth, power.error / truth)
        assert power.error < 1.2 * truth  # the sensor cannot tell the calls apart


def test_utilisation_and_the_card_s_state(card, kernels, steady, right):
    """A reading covers 100 ms, so the two at a region's ends are a fifth of one second's."""
    result = steady(card)
    longer = card.measure("-g UTIL", kernels, "triad,fma", "around", 4200)
    triad, fma = result["triad"], result["fma"]
    for kernel, key in (("triad", "dram_utilization"), ("fma", "fp64_utilization")):
        right(f"{key}, 3 s", longer[kernel][key], 91.5, 0.05, 0.05, slack=0.015)
    for unused in (fma["dram_utilization"], fma["tensor_utilization"]):
        assert unused.value <= unused.error < 15
    assert triad["idle_power"].value < fma["mean_power"].value < triad["peak_power"].value
    assert 1e9 < fma["sm_clock"].value < 3e9
    assert 20 < fma["temperature"].value < 100
    assert not result.warnings


@pytest.mark.xfail(reason="readings over 100 ms apart give about ±12% in a simulation")
def test_utilisation_of_one_second(card, steady, right):
    for kernel, key in (("triad", "dram_utilization"), ("fma", "fp64_utilization")):
        right(f"{key}, 1 s", steady(card)[kernel][key], 91.5, 0.08, 0.08, slack=0.015)


@pytest.mark.parametrize("flag", ["", "--pauses"])
def test_the_parts_of_a_training_step_sum_to_it(card, within, flag):
    pytest.importorskip("torch")
    run = card.measure(f"-g ENERGY {flag}", sys.executable, ROOT / "examples/train.py")
    parts = [run[name]["energy"] for name in ("forward", "backward", "optimizer")]
    print("\n ", *(f"{part.value:.1f} ±{part.error:.1f} J" for part in parts))
    assert min(part.value for part in parts) > 0
    within("step", run["step"]["energy"], sum(part.value for part in parts), 0.02)


@pytest.mark.parametrize("interval", ["1ms", "250ms"])
def test_a_timeline_sums_to_the_true_bytes(card, kernels, within, interval):
    def timeline(calls):
        command = [kernels, "triad", "inside", calls]
        return card.run("-g", "MEM", "-t", interval, "-o", card.output, *command).result

    # With no calls, the program still fills its arrays, and the driver clears all of its memory.
    rest, result = timeline(0)["total"], timeline(1000)
    total = result["total"]
    for key, each in (("dram_read_bytes", 16 * N), ("dram_write_bytes", 8 * N)):
        within(key, total[key], 1000 * each + rest[key].value, 0.001)
    assert sum(row["dram_bytes"].value for row in result.timeline) == total["dram_bytes"].value


def test_the_stethoscope_hears_another_process(card, kernels, within):
    with subprocess.Popen([kernels, "triad", "inside", "7000"], stdout=subprocess.PIPE) as other:
        run = card.run("-g", "MEM,ENERGY,UTIL", "-S", "2500ms", "-t", "100ms", "-o", card.output)
        truth = json.loads(other.communicate()[0])
    row = run.result.timeline[12]
    bandwidth = (truth["read"] + truth["written"]) / truth["seconds"]
    within("bandwidth", row["dram_bandwidth"], bandwidth, 0.01)
    within("share of peak", row["dram_utilization"], row["dram_of_peak"].value, 0.02)
    assert row["mean_power"].value > 300
