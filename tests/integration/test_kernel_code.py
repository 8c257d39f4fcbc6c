"""Under continuous counting, flops follow from the code that ran, also in graphs."""

import pytest
from support import covers, right


def test_flops_inside_a_graph(fake):
    code = """
        gpu.use()
        gpu.begin_capture()
        gpu.launch(1e-3, hgmma=3e11, kernel="new")
        gpu.launch(1e-3, hmma=1e11, kernel="old")
        gpu.launch(1e-3, dfma=1e9, kernel="vector")
        graph = gpu.end_capture()
        for _ in range(200):
            with region("step"):
                gpu.launch_graph(graph)
    """
    step = fake.python("-g ROOFLINE", code)["step"]
    right(step["tensor_flops"], 200 * 4e11)
    right(step["dp_flops"], 200 * 2e9)


@pytest.mark.parametrize(("options", "name"), [("", "step"), ("--kernels", "step/gemm")])
def test_a_graph_has_none_of_the_versions_that_an_autotuner_tried(fake, options, name):
    code = """
        gpu.use()
        with region("tuning"):
            gpu.launch(1e-3, hmma=1e11, kernel="gemm")
            gpu.launch(1e-3, hgmma=3e11, kernel="gemm")
        gpu.begin_capture(); gpu.launch(1e-3, hgmma=3e11, kernel="gemm"); graph = gpu.end_capture()
        gpu.launch_graph(graph)
        for _ in range(100):
            with region("step"):
                gpu.launch_graph(graph)
    """
    right(fake.python(f"-g TENSOR {options}", code)[name]["tensor_flops"], 100 * 3e11)


@pytest.mark.parametrize("tried", ["", 'gpu.launch(1e-3, hmma=1e11, kernel="gemm")'])
def test_the_code_of_a_graph_s_later_kernel_that_never_ran_by_itself(fake, tried):
    code = f"""
        gpu.use(); {tried}
        gpu.begin_capture()
        gpu.launch(1e-4, read=1e6, kernel="fill"); gpu.launch(1e-3, hgmma=3e11, kernel="gemm")
        graph = gpu.end_capture()
        for _ in range(100):
            with region("step"):
                gpu.launch_graph(graph)
    """
    flops = fake.python("-g TENSOR", code)["step"]["tensor_flops"]
    assert covers(flops, 100 * 3e11, width=0.5 if tried else 0.05)


def test_a_mix_that_was_never_measured_is_bounded_by_its_opcodes(fake):
    code = """
        gpu.use()
        with stopwatch.region("once"): gpu.launch(1e-2, dfma=1e9, dadd=3e9)
    """
    run = fake.python("-g FLOPS_DP", code)
    once = run["once"]
    assert covers(once["dp_flops"], 5e9, width=0.6)
    assert once["dp_flops"].error <= 0.5 * once["dp_flops"].value
    assert "opcodes bound" in once["dp_flops"].reason
    assert once["gpu_time"].value == run.stopwatch("once")


@pytest.mark.parametrize("options", ["", "--kernels"])
def test_a_kernel_whose_argument_picks_adds_or_fmas(fake, options):
    code = """
        gpu.use()
        for name, load in (("fused", dict(dfma=1e8)), ("plain", dict(dadd=1e8))):
            for _ in range(32):
                with region(name):
                    gpu.launch(1e-3, kernel="either", **load)
            gpu.sync()
    """
    result = fake.python(f"-g FLOPS_DP {options}", code).result
    for region in result:
        low, high = region["dp_flops"].ends
        assert (
            0.9 * 32e8 < low <= (64e8 if region.name.startswith("fused") else 32e8) <= high < 70e8
        )
        assert "which their data may choose" in region["dp_flops"].reason


def test_code_that_gets_the_handle_and_name_of_unloaded_code_has_its_own_factor(fake):
    code = """
        import ctypes
        gpu.use()
        for name in ("dfma", "dadd"):
            gpu.cuda.cuModuleGetFunction(ctypes.byref(ctypes.c_void_p()), None, b"step")
            for _ in range(20):
                with region(name): gpu.launch(1e-3, kernel="step", **{name: 1e6})
            gpu.cuda.cuModuleUnload(None)
    """
    run = fake.python("-g FLOPS_DP", code, FAKE_ONE_HANDLE=1)
    assert covers(run["dfma"]["dp_flops"], 4e7, width=0.05)
    assert covers(run["dadd"]["dp_flops"], 2e7, width=0.05)
