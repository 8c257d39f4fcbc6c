"""Programs that tempt a sampling tool into a confident wrong answer, on the fake GPU."""

import pytest
from pytest import approx
from support import TESTS, compile_program, covers


@pytest.mark.parametrize("sizes", [[100] + [1] * 49, [256, 64, 16, 4, 1]], ids=["first", "shrink"])
def test_a_call_is_not_taken_for_one_with_another_grid(fake, sizes):
    code = f"""
        gpu.use()
        for size in {sizes}:
            with region("work"):
                gpu.launch(3e-4 * size, dfma=size, tensor=size, grid=size)
    """
    work = fake.python("--counting windows -g FLOPS_DP", code, virtual_clock=True)["work"]
    assert work["dp_flops"].value == 3 * sum(sizes)
    assert covers(work["dp_flops"], 3 * sum(sizes), width=1)
    assert work["gpu_time"].value == approx(3e-4 * sum(sizes), rel=0.01)


@pytest.mark.parametrize("slow_call", [0, 1, 2])
@pytest.mark.parametrize("launches", [1, 3])
def test_a_host_stall_in_a_counted_call_is_kept(fake, slow_call, launches):
    code = f"""
        gpu.use()
        for call in range(12):
            with stopwatch.region("work"):
                time.sleep(0.5 * (call == {slow_call}))
                for _ in range({launches}):
                    gpu.launch(1e-3, read=1)
                gpu.sync()
    """
    run = fake.python("-g MEM", code)
    for key in ("gpu_time", "wall_time"):
        assert 0.5 + 0.012 * launches < run["work"][key].value == run.stopwatch("work", key)


def test_an_estimate_says_when_it_leaves_out_work_that_no_pass_saw(fake):
    code = """
        gpu.use()
        with region("work"):
            for _ in range(200):
                gpu.launch(1e-3, dfma=10)
            gpu.launch(1e-3, tensor=1e6, kernel=5)
    """
    run = fake.python("--counting windows -g FLOPS_DP", code, virtual_clock=True)
    assert "--replay" in run["work"]["dp_flops"].reason


def test_energy_includes_counted_work_that_never_ran_uncounted(fake):
    code = """
        gpu.use(); gpu.head_start()
        with region("work"):
            gpu.launch(1.0, watts=600, kernel=3)
            for _ in range(50):
                gpu.launch(2e-2, watts=150)
    """
    assert fake.python("-g MEM,ENERGY", code)["work"]["energy"].value == approx(750, rel=0.02)


def test_waiting_that_counting_took_over_from_another_region_is_in_its_interval(fake):
    code = """
        gpu.use()
        for _ in range(20):
            with region("launch"):
                gpu.launch(2e-2, read=1)
            with region("wait"):
                gpu.sync()
            with region("host"):
                pass
    """
    run = fake.python("--counting windows -g MEM", code, virtual_clock=True)
    assert covers(run["wait"]["wall_time"], 0.4, slack=0.002, width=1)
    assert 0 < run["launch"]["wall_time"].value < 0.001
    assert run["host"]["wall_time"].quality == "exact"


def test_counting_on_one_gpu_widens_the_times_of_another(fake):
    code = """
        gpu.use(1); gpu.launch(); gpu.use(0)
        for _ in range(5):
            with stopwatch.region("work"):
                gpu.launch(5e-3, dfma=6e10); gpu.sync()
    """
    run = fake.python("-g FLOPS_DP", code, FAKE_GPUS=2)
    time = run["work", 1]["gpu_time"]
    assert run.stopwatch("work", "overhead").least > 0.4
    assert time.value - time.error < run.stopwatch("work", "wall_time").most


def test_work_in_an_exit_handler_is_not_silently_left_out(fake, fakes, tmp_path):
    driver = [fakes / "libcuda.so.1", f"-Wl,-rpath,{fakes}"]
    run = fake.measure(
        "--counting windows -g MEM",
        compile_program(TESTS / "programs/late.c", tmp_path / "p", *driver),
    )
    assert "exit handler" in run["late"]["dram_read_bytes"].reason
    assert run["early"]["dram_read_bytes"].value == 100


@pytest.mark.parametrize("group", ["TIME", "MEM"])
def test_another_thread_s_work_during_a_capture_is_not_silently_left_out(fake, group):
    code = """
        from threading import Thread
        gpu.use()
        with region("work"):
            gpu.launch()
            gpu.begin_capture()
            other = Thread(target=lambda: (gpu.use(), gpu.copy(10**9)))
            other.start(); other.join()
            gpu.end_capture()
    """
    assert "during a graph capture" in fake.python(f"-g {group}", code)["work"]["gpu_time"].reason


def test_time_notices_work_on_a_context_that_was_idle_at_first(fake):
    code = """
        gpu.use()
        with region("first"):
            pass
        gpu.use_second_context()
        with region("one"):
            gpu.launch(1e-2)
        with region("other"):
            gpu.use(); gpu.launch(0.2)
    """
    run = fake.python("-g TIME", code, virtual_clock=True)
    assert run["one"]["gpu_time"].value == approx(1e-2, rel=0.01)
    assert run["other"]["gpu_time"].value == approx(0.2, rel=0.01)


def test_more_waiting_markers_than_there_are_events(fake):
    code = """
        gpu.use()
        gpu.launch(kernel="waiter")
        for call in range(12_000):
            with region("work"):
                gpu.launch(1e-6 if call < 9000 else 1e-4)
        gpu.release()
    """
    work = fake.python("-g TIME", code)["work"]
    assert work.calls == 12_000
    assert "waiting for the GPU" in work["gpu_time"].reason


def test_replay_notices_runs_that_launch_different_amounts(fake):
    code = """
        gpu.use()
        launches = 2 if os.path.exists("ran") else 100
        open("ran", "w").close()
        with region("work"):
            for _ in range(launches):
                gpu.launch(read=1)
    """
    run = fake.python("-g MEM --replay", code)
    assert (run["work"]["dram_bytes"].value, run["work"]["dram_bytes"].quality) == (
        100,
        "estimated",
    )
    assert "differed between the runs" in run.stderr
