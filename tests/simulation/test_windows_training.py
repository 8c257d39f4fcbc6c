"""Programs whose calls hold many kernels and loops of their own, by windows on the fake GPU."""

import pytest
from pytest import approx
from support import covers

pytestmark = pytest.mark.soak

# As in PyTorch, the first step loads kernels and launches work that later ones do not.
TRAINING = """
    def layers(first, units, step):
        for layer in range(6):
            for unit in range(units):
                kernels = [5, first + 2 * unit, first + 2 * unit + 1]
                if step == layer == 0:
                    time.sleep(0.2 if unit == 3 else 0.01)
                    for _ in range(2 * (unit == 3)):
                        gpu.launch(1e-6, kernel=5)
                for kernel in kernels:
                    gpu.launch(7e-5, dfma=1, tensor=2, read=4, kernel=kernel)

    gpu.use()
    with region("all"):
        for step in range({steps}):
            with part("forward"):
                if not step:
                    gpu.launch(1e-6, kernel=2)
                layers(100, 6, step)
            with part("backward"):
                layers(200, 13, step)
            with part("optimizer"):
                for _ in range(0 if step else 70):
                    gpu.launch(1e-6, kernel=3)
                for _ in range(4):
                    gpu.launch(1e-4, dfma=1, read=4, kernel=4)
"""


def test_every_part_of_a_training_step_gets_every_pass(fake):
    result = fake.python(
        "--counting windows -g ROOFLINE", "    part = region" + TRAINING.format(steps=30)
    ).result
    for name, launches in (("forward", 108 * 30), ("backward", 234 * 30)):
        assert result[name]["flops"].value == approx(4 * launches, rel=0.01)
        assert result[name]["dram_bytes"].value == approx(4 * launches, rel=0.01)
        assert result[name]["dp_vector_flops"].coverage < 0.03
        assert result[name]["gpu_time"].value is not None
    assert result["optimizer"]["flops"].value == approx(2 * 4 * 30, rel=0.01)


def test_the_interval_allows_for_a_last_layer_that_missed_the_flop_pass(fake):
    loss = """
                if layer == 5 and unit == units - 1:
                    kernels += [first + 90, first + 91]
                if step == layer == 0:"""
    code = TRAINING.format(steps=30).replace("\n                if step == layer == 0:", loss)
    run = fake.python("--counting windows -g ROOFLINE", "    part = region" + code)
    for name, launches in (("forward", 110 * 30), ("backward", 236 * 30)):
        assert run[name]["dp_vector_flops"].value == approx(2 * launches, rel=0.02)
        assert covers(run[name]["dp_vector_flops"], 2 * launches, width=1)


def test_a_marker_around_the_training_loop_gets_every_pass(fake):
    code = "    from contextlib import nullcontext as part" + TRAINING.format(steps=100)
    flops = fake.python("--counting windows -g ROOFLINE", code)["all"]["flops"]
    assert flops.value == approx(100 * (4 * 342 + 8), rel=0.01)
    assert covers(flops, 100 * (4 * 342 + 8), width=1)  # each kernel has one sample


@pytest.mark.parametrize("seed", [1, 5, 6, 8])
@pytest.mark.parametrize("group", ["MEM", "FLOPS_DP"])
def test_calls_whose_loops_differ_in_length(fake, group, seed):
    code = f"""
        import random
        gpu.use()
        random.seed({seed})
        lengths = [random.randint(4, 8) for _ in range(100)]
        for length in lengths:
            with region("solve"):
                for _ in range(length):
                    gpu.launch(dfma=1, read=2)
                    gpu.launch(dfma=1, read=2, kernel=3)
        print(4 * sum(lengths))
    """
    run = fake.python(f"--counting windows -g {group}", code)
    counted = run["solve"]["dram_bytes" if group == "MEM" else "dp_flops"]
    assert counted.value == int(run.stdout)
    assert covers(counted, int(run.stdout), width=1)


def test_a_heavy_first_call_with_a_loop_is_counted_continuously_and_doubted_by_windows(fake):
    code = """
        gpu.use()
        for call in range(50):
            with region("work"):
                for _ in range(20):
                    gpu.launch(5e-4, dfma=1e6 if call else 1e8)
    """
    truth = 2e6 * 20 * 149
    sampled = fake.python("--counting windows -g FLOPS_DP", code)["work"]["dp_flops"]
    assert abs(sampled.value - truth) < sampled.error  # its four samples must not look certain
    assert fake.python("-g FLOPS_DP", code)["work"]["dp_flops"].value == approx(truth, rel=0.01)


def test_growing_calls_get_an_interval_that_follows_their_growth(fake):
    code = """
        gpu.use()
        for call in range(40):
            with region("work"):
                for _ in range(20):
                    gpu.launch(5e-4 + 2.5e-5 * call, dfma=20 + call)
    """
    assert covers(
        fake.python("--counting windows -g FLOPS_DP", code)["work"]["dp_flops"],
        40 * sum(range(20, 60)),
        width=1.5,
    )
