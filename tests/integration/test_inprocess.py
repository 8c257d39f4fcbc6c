"""perfctr.measure(), on the fake GPU and with none."""

import subprocess

import pytest

import perfctr


def run(cli, code, **variables):
    command = cli.script(code)
    done = subprocess.run(command, env=cli.environment | variables, capture_output=True, text=True)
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
        time.sleep(0.2)
        print(len(os.listdir("/proc/self/task")) - threads)
    """
    assert run(fake, code) == ["3", "0", "0"]


def test_energy(fake):
    code = """
        import perfctr
        gpu.use()
        with perfctr.measure("ENERGY") as run:
            gpu.launch(1, watts=300)
        print(run.result["total"]["energy"].value)
    """
    assert float(run(fake, code)[0]) == pytest.approx(300, rel=0.02)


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
