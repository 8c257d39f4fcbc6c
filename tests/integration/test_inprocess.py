"""perfctr.measure(), on the fake GPU and with none."""

import subprocess

import pytest
from support import IDLE_WATTS, covers

import perfctr


def run(cli, code, **variables):
    command = cli.script(code)
    done = subprocess.run(
        command, env=cli.environment | variables, cwd=cli.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not list((cli.folder / "tmp").iterdir())
    return done.stdout.split()


def test_it_repeats_with_different_groups_before_and_after_cuda_starts(fake):
    code = """
        import perfctr
        for group, key in [("MEM", "dram_read_bytes"), ("FLOPS_DP", "dp_flops")] * 2:
            with perfctr.measure(group, counting="windows") as run:
                gpu.use()
                for _ in range(6):
                    with region("step"):
                        gpu.launch(dfma=1, read=5)
                gpu.launch(read=70)
            with region("step"):
                gpu.launch(dfma=1000, read=1000)
            print(run.result["step"].calls, run.result["step"][key].value)
        with perfctr.measure("MEM") as run:
            gpu.launch(read=9)
        print(run.result["total"]["dram_read_bytes"].value)
    """
    assert run(fake, code) == ["6", "30", "6", "12"] * 2 + ["9"]


def test_it_lets_go_of_cupti_the_counters_and_its_threads_even_after_an_error(fake):
    code = """
        import ctypes, fcntl, perfctr, scipy.sparse.linalg
        gpu.use()
        threads = len(os.listdir("/proc/self/task")) if perfctr.measure else 0
        try:
            with perfctr.measure("MEM", "ENERGY") as run:
                gpu.launch(0.05, read=3)
                raise KeyError
        except KeyError:
            print(run.result["total"]["dram_read_bytes"].value)
        fcntl.flock(open(os.environ["FAKE_DIR"] + "/counters.0"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        print(ctypes.CDLL("libcupti.so.13").cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), 0, 0))
        for _ in range(1000):
            time.sleep(0.01 * (len(os.listdir("/proc/self/task")) > threads))
        print(len(os.listdir("/proc/self/task")) - threads)
    """
    assert run(fake, code) == ["3", "0", "0"]


def test_energy(fake):
    code = """
        import perfctr
        gpu.use()
        with perfctr.measure("ENERGY") as run:
            gpu.launch(1, watts=300)
        print(*(run.result["total"][key].value for key in ("energy", "gpu_time")))
    """
    joules, seconds = map(float, run(fake, code))
    assert joules == pytest.approx(300 + IDLE_WATTS * (seconds - 1), rel=0.02)
    assert 1 <= seconds < 1.3


@pytest.mark.soak
@pytest.mark.xfail(reason="the first event is placed only as closely as it is polled, every 5 ms")
def test_a_block_that_begins_while_the_gpu_is_busy(fake):
    code = """
        import perfctr
        gpu.use(); gpu.launch(3)
        with perfctr.measure("MEM") as run:
            for _ in range(5):
                with region("step"): gpu.launch(0.01, read=1e8)
                gpu.sync(); time.sleep(0.2)
        open("result.json", "w").write(run.result.to_json())
    """
    run(fake, code)
    assert covers(perfctr.load(fake.output)["step"]["dram_bytes"], 5e8, slack=0.005, width=0.05)


def test_with_no_gpu_time_works_and_the_rest_is_refused(host):
    code = """
        import perfctr
        with perfctr.measure("TIME") as run:
            with region("total"), region("step"):
                try:
                    perfctr.measure("TIME").__enter__()
                except perfctr.PerfctrError as error:
                    print("nested" in str(error))
        print(*[f"{r.name}:{r.calls}" for r in run.result], len(run.result.warnings))
        try:
            perfctr.measure("MEM").__enter__()
        except perfctr.PerfctrError as error:
            print("no NVIDIA driver" in str(error))
    """
    assert run(host, code) == ["True", "total:1", "step:1", "0", "True"]


def test_bad_arguments_and_an_early_result():
    for arguments in ({"gpus": -1}, {"gpus": []}, {"overhead": -1}):
        with pytest.raises(perfctr.PerfctrError, match="must be"):
            perfctr.measure("TIME", **arguments)
    with pytest.raises(perfctr.PerfctrError, match="once the `with` block has ended"):
        _ = perfctr.measure("TIME").result


def test_it_finds_contexts_that_exist_already(fake):
    code = """
        import perfctr
        gpu.use(1); gpu.use(0)
        with perfctr.measure("TIME") as run:
            gpu.launch(); gpu.use(1); gpu.launch()
        print(*[region.gpu for region in run.result])
    """
    assert run(fake, code, FAKE_GPUS="2") == ["0", "1"]


def test_it_lists_kernels_and_lines_and_prints_a_summary_in_its_own_words(fake):
    code = """
        import perfctr
        gpu.use()
        gpu.launch(kernel="early")
        with perfctr.measure("TIME", kernels=True) as run:
            gpu.launch(0.01, kernel="outer"); gpu.sync(); time.sleep(0.05)
            with region("step"):
                gpu.launch(0.02, kernel="inner")
        print(*(region.name for region in run.result), run.result["total"].idle[0].region)
        assert run.result.kernels("total") == [run.result["total/outer"]]
        assert str(run) == str(run.result) and str(run).count("Region") == 1
        assert "tables()" in str(run) and " --" not in str(run)
        assert "Region step" in run.result.tables()
        with perfctr.measure("TIME", lines=True) as run:
            gpu.launch(0.01, kernel="early")
        print(run.result.lines[0].line)
        with perfctr.measure("TIME", overhead=0) as run:
            gpu.launch(0.01)
        print("kernels=True" in run.result["total"]["gpu_busy_time"].reason)
    """
    assert run(fake, code) == ["total", "total/outer", "step", "step/inner", "total", "11", "True"]


def test_one_patched_launch_still_has_a_wall_time(fake):
    code = """
        import perfctr
        gpu.use()
        with perfctr.measure("FLOPS_DP", counting="windows") as run:
            gpu.launch(1e-3, dfma=5)
        total = run.result["total"]
        print(total["dp_flops"].value, 0 < total["wall_time"].value < 0.5)
    """
    assert run(fake, code) == ["10", "True"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_that_start_inside_the_block_are_measured(host, method):
    code = f"""
        import multiprocessing, perfctr
        def task(_):
            with region("task"): time.sleep(0.01)
        if __name__ == "__main__":
            before = dict(os.environ)
            with perfctr.measure("TIME") as run:
                with multiprocessing.get_context("{method}").Pool(3) as workers:
                    workers.map(task, range(12))
            print(run.result["task"].calls, os.environ == before)
    """
    assert run(host, code) == ["12", "True"]


AFTER_THE_PROFILER = """
    import ctypes, types, perfctr
    class CUDAGraph:
        capture_begin = lambda self: gpu.begin_capture()
        capture_end = lambda self: gpu.end_capture()
    sys.modules["torch"] = types.ModuleType("torch")
    sys.modules["torch.cuda"] = types.SimpleNamespace(CUDAGraph=CUDAGraph)
    gpu.use()
    cupti = ctypes.CDLL(os.environ["PERFCTR_CUPTI"] + "/libcupti.so.13")
    theirs = ctypes.CFUNCTYPE(None)(lambda: None)
    assert not cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), theirs, None)
    with perfctr.measure("MEM", "FLOPS_DP", "ENERGY") as run:
        graph = CUDAGraph(); graph.capture_begin()
        with region("captured"): gpu.launch()
        graph.capture_end(); gpu.head_start()
        for n in range(1, 5):
            with region("step"): gpu.launch(0.05 * n, read=1e9 * n, dfma=1e9, watts=300)
    open(sys.argv[0] + ".json", "w").write(run.result.to_json())
"""


def test_after_torch_profiler_it_gives_all_that_needs_no_callback(fake):
    run(fake, AFTER_THE_PROFILER)
    step = perfctr.load(fake.folder / "program.py.json")["step"]
    for key, truth in (("gpu_time", 0.5), ("dram_read_bytes", 1e10), ("energy", 150)):
        assert step[key].value == pytest.approx(truth, rel=0.02)
    assert all("torch.profiler" in step[key].reason for key in ("dp_flops", "gpu_busy_time"))
    assert step.launches is None


def test_a_worker_or_the_command_can_measure_by_itself_in_and_after_a_block(fake):
    code = """
        import multiprocessing, subprocess, perfctr
        def task():
            with perfctr.measure("TIME") as own:
                gpu.use(); gpu.launch(0.01)
            return own.result["total"]["gpu_time"].value > 0.009
        if __name__ == "__main__":
            command = [sys.executable, "-m", "perfctr", "-g", "MEM", "-o", "r.json", "true"]
            with perfctr.measure("TIME"):
                early, late = (multiprocessing.get_context("spawn").Pool(1) for _ in range(2))
                late.apply(int)
                print(early.apply(task), subprocess.call(command))
            print(late.apply(task))
    """
    assert run(fake, code) == ["True", "0", "True"]


def test_a_fork_server_from_before_the_block_gets_a_warning(host):
    code = """
        import multiprocessing.forkserver, perfctr
        multiprocessing.set_forkserver_preload([])
        multiprocessing.forkserver.ensure_running()
        with perfctr.measure("TIME") as run: pass
        print("fork server" in str(run))
    """
    assert run(host, code) == ["True"]


def test_a_program_ends_although_a_generator_holds_a_block_open(fake):
    code = """
        import perfctr
        gpu.use()
        def batches():
            with perfctr.measure("ENERGY"):
                yield from range(10)
        loader = batches()
        next(loader)
    """
    subprocess.run(fake.script(code), env=fake.environment, timeout=120, check=True)
