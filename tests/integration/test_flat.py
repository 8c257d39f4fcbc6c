"""A run of any length takes the same room, and no limit makes a value wrong."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import synthetic
from pytest import approx
from support import covers

from perfctr.analysis.fold import process as fold_process
from perfctr.analysis.fold.regions import Fold
from perfctr.analysis.result.build import build_result
from perfctr.analysis.share.energy import chunks as energy_fold
from perfctr.recording import checkpoint, journal, series
from perfctr.recording import records as r
from perfctr.recording.folder import RunFolder
from perfctr.recording.liveness import has_ended, own_pid_space
from perfctr.recording.mailbox import Mailbox

KEEPS_ITS_FOLDER = """
import shutil, perfctr.cli.main, perfctr.launch.folding
shutil.rmtree = lambda *_, **__: None
perfctr.launch.folding.CHECK_PERIOD = 1000
perfctr.cli.main.run()
"""
IN_WORKERS = """
    def in_worker(work, *arguments):
        if not (pid := os.fork()):
            work(*arguments)
            sys.exit()
        os.waitpid(pid, 0)
"""


def recorded(cli, options, code, **settings):
    """The whole recording of a run, none of which has been folded."""
    cli.launcher = ["-c", KEEPS_ITS_FOLDER]
    cli.python(options, code, **settings)
    (path,) = Path(cli.environment["TMPDIR"]).glob("perfctr-*")
    return RunFolder.open(path)


def fold_as_if_live(folder):
    """Returns the sums in the checkpoint."""
    fold = Fold(folder, 0)
    for _ in fold.advance(time.monotonic() + 100):
        pass
    fold.save()
    return fold.sums


def result_of(folder):
    return build_result(folder).result


def assert_alike(result, expected, tolerance=1e-9):
    assert [(each.name, each.calls, each.open_calls, each.processes) for each in result] == [
        (each.name, each.calls, each.open_calls, each.processes) for each in expected
    ]
    assert (sorted(result.warnings), result.partial) == (
        sorted(expected.warnings),
        expected.partial,
    )
    assert (result.ranks, result.gpus) == (expected.ranks, expected.gpus)
    pairs = [*result, *result.per_rank], [*expected, *expected.per_rank]
    for region, other in zip(*pairs, strict=True):
        assert (region.parent, region.launches) == (other.parent, other.launches)
        for key, value in other.metrics.items():
            assert region[key].quality == value.quality, (region.name, key)
            assert (region[key].value or 0) == approx(value.value or 0, rel=tolerance), key


@pytest.fixture
def with_workers(host):
    code = """
    def work(number):
        os.environ |= {"RANK": str(number % 3), "WORLD_SIZE": "3"}
        with region("load"):
            with region("decode"): marker.work("image", number)
        if number == 5: marker.stop("never started")
        if number == 6: marker.start("never stopped")
    for number in range(30): in_worker(work, number)
    """
    return recorded(host, "-g TIME", IN_WORKERS + code)


def test_ended_processes_leave_the_folder_and_stay_in_the_result(with_workers):
    expected = result_of(with_workers)
    sums = fold_as_if_live(with_workers)
    assert (sums.processes, sums.retired.count, len(with_workers.journals(0))) == ({}, 30, 1)
    result = result_of(with_workers)
    assert_alike(result, expected)
    assert (result["load"].processes, result["decode"]["image_count"].value) == (30, 435)
    assert (len(result.warnings), result.ranks) == (2, [0, 1, 2])
    assert result.activity == expected.activity


def test_a_fold_that_dies_before_it_deletes_counts_no_process_twice(with_workers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(series, "delete", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            fold_as_if_live(with_workers)
    assert len(with_workers.journals(0)) == result_of(with_workers)["load"].calls == 30
    fold_as_if_live(with_workers)
    assert (len(with_workers.journals(0)), result_of(with_workers)["load"].calls) == (1, 30)


def test_the_checkpoint_does_not_grow_with_the_processes(with_workers):
    with_workers.manifest.stretches, sizes = 20, []
    journals = [path.read_bytes() for path in with_workers.journals(0)]
    for batch in range(8):
        fold_as_if_live(with_workers)
        sizes.append((with_workers.step(0) / checkpoint.NAME).stat().st_size)
        for number, content in enumerate(journals):
            (with_workers.step(0) / f"{batch}-{number}.journal").write_bytes(content)
    assert max(sizes) < 1.2 * sizes[0]
    assert result_of(with_workers)["load"].processes == 9 * 30


def test_a_process_whose_id_says_nothing_is_never_retired(with_workers):
    in_container, id_used_again = with_workers.journals(0)[:2]
    in_container.write_bytes(in_container.read_bytes().replace(b"pid:[4", b"pid:[5"))
    header = np.memmap(id_used_again, r.HEADER, shape=1)
    header["pid"] = 1
    header.flush()
    assert set(fold_as_if_live(with_workers).processes) == {in_container.name, id_used_again.name}
    assert with_workers.journals(0) == [in_container, id_used_again]


def test_another_run_s_journal_goes_once_that_run_has_retired_it(fake):
    code = "gpu.use()\nwith region('work'): gpu.launch(read=1e6)\ngpu.sync()"
    folder = recorded(fake, "-g MEM", code)
    original = folder.path.with_name("perfctr-other") / "step-0/1.journal"
    original.parent.mkdir(parents=True)
    original.write_bytes(folder.journals(0)[0].read_bytes())
    folder.mailbox.link_journals_of(Mailbox(original.parent / "sampler"))
    (link,) = folder.mailbox.path.glob("*.journal")
    assert set(fold_as_if_live(folder).neighbours) == {link.name}
    original.unlink()
    assert (fold_as_if_live(folder).neighbours, link.exists()) == ({}, False)
    assert result_of(folder)["work"].processes == 1


def test_a_process_lives_as_long_as_any_of_its_threads():
    code = """if True:
        import ctypes, os, sys, threading
        threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
        ctypes.CDLL(None).pthread_exit(None)
    """
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        deadline = time.monotonic() + 60
        while b") Z" not in Path(f"/proc/{process.pid}/stat").read_bytes():
            assert time.monotonic() < deadline
        assert not has_ended(process.pid, own_pid_space())
        process.stdin.close()
        while not has_ended(process.pid, own_pid_space()):  # though nobody has waited for it
            assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("options", "marked"),
    [
        ("-g FLOPS_DP,MEM --kernels", True),
        ("-g FLOPS_DP,OCCUPANCY --counting windows", True),
        ("-g TIME", False),
    ],
)
def test_ended_processes_keep_their_gpu_s_values(fake, options, marked):
    code = f"""
    def work(number):
        gpu.use()
        for _ in range(5):
            {marked} and marker.start("work")
            gpu.launch(2e-3 * number, dfma=1e7, read=1e6, kernel="a")
            gpu.launch(1e-3, dadd=1e7, kernel="b", grid=number)
            {marked} and marker.stop("work")
        gpu.sync()
    for number in (1, 3, 2): in_worker(work, number)
    """
    folder = recorded(fake, options, IN_WORKERS + code, marked=marked)
    expected = result_of(folder)
    assert fold_as_if_live(folder).retired.count == 3
    result = result_of(folder)
    assert_alike(result, expected, tolerance=1e-3)
    assert {each.processes for each in result} == {3}
    shapes = [
        [{s.grid[0]: s.calls for s in each.shapes} for each in of] for of in (result, expected)
    ]
    assert shapes[0] == shapes[1]
    assert sorted(map(repr, result.streams)) == sorted(map(repr, expected.streams))


def test_a_retired_process_s_failure_is_still_explained(fake):
    code = "gpu.use()\nwith region('work'): gpu.launch(read=1e6)\ngpu.sync()"
    fault = {"FAKE_FAIL": "cuptiRangeProfilerEnable:35", "status": 125}
    folder = recorded(fake, "-g MEM --counting windows", code, **fault)
    assert fold_as_if_live(folder).retired.count == 1
    outcome = build_result(folder, lambda failure: "the cause")
    assert outcome.failures
    assert outcome.result.warnings == ["cannot read GPU counters: the cause."]
    assert "cuptiRangeProfilerEnable" in outcome.result["work"]["dram_bytes"].reason


def test_a_process_is_retired_only_once_its_work_has_its_energy(fake, monkeypatch):
    code = """
    def work():
        gpu.use()
        with region("work"): gpu.launch(0.5, watts=300)
        gpu.sync()
    in_worker(work); in_worker(work); time.sleep(2)
    """
    folder = recorded(fake, "-g ENERGY", IN_WORKERS + code)
    expected = result_of(folder)["work"]["energy"].value
    assert fold_as_if_live(folder).retired.count == 0
    monkeypatch.setattr(energy_fold, "CHUNK_SECONDS", 0.8)
    assert fold_as_if_live(folder).retired.count == 2
    result = result_of(folder)
    assert covers(result["work"]["energy"], expected)
    assert not result.warnings


@pytest.mark.soak
def test_the_folder_empties_while_workers_come_and_go(host):
    code = """
    import glob
    def work():
        with region("load"): pass
    for _ in range(80_000):  # enough for the fold's process to start
        with region("warm"): pass
    for _ in range(500): in_worker(work)
    while len(glob.glob(os.environ["PERFCTR_RUN"] + "/*.journal")) > 1: time.sleep(0.1)
    """
    load = host.python("-g TIME", IN_WORKERS + code)["load"]
    assert (load.calls, load.processes) == (500, 500)


RESETS = """
    gpu.use()
    with region("all"):
        for step in range({steps}):
            marker.reset("step"); marker.reset("inner")
            with region("step"):
                marker.work("token", 10)
                if step % 2: gpu.launch(1e-3, dfma=1e7, read=1e6, kernel="fma")
                else: gpu.launch(1e-3, dadd=1e7, read=1e6, kernel="add")
                with region("inner"): gpu.launch(1e-3, dfma=2e7, read=2e6, kernel="last")
            with region("kept"): gpu.launch(1e-3, read=4e6, kernel="copy")
            gpu.sync()
"""


@pytest.mark.parametrize(
    "options", ["", "--kernels", pytest.param("--kernels --replay", marks=pytest.mark.soak)]
)
@pytest.mark.parametrize("chunk", [401, journal.CHUNK])
def test_reset_regions_stay_in_the_totals_around_them(fake, monkeypatch, options, chunk):
    folder = recorded(fake, f"-g FLOPS_DP,MEM {options}", RESETS.format(steps=240))
    monkeypatch.setattr(journal, "CHUNK", chunk)
    result = result_of(folder)
    truths = {"all": (1, 132e8, 168e7), "step": (1, 6e7, 3e6), "inner": (1, 4e7, 2e6)}
    if options:
        truths |= {"step/fma": (1, 2e7, 1e6), "inner/last": (1, 4e7, 2e6)}
        assert len(result.kernels("step")) == 1
        assert result["kept/copy"].calls == 240
    for name, (calls, flops, read) in truths.items():
        assert result[name].calls == calls
        assert covers(result[name]["dp_flops"], flops, slack=0.01, width=1)
        assert covers(result[name]["dram_read_bytes"], read, slack=0.01, width=1)
    assert result["all"]["dp_flops"].value == approx(132e8, rel=0.02)
    assert (result["all"]["token_count"].value, result["step"]["token_count"].value) == (2400, 10)
    assert (result["kept"].calls, result["inner"].parent, result.warnings) == (240, "step", [])
    assert [sum(own.calls) for own in result.activity if own.region == "step"] == [1]


@pytest.mark.parametrize("options", ["", "--counting windows"])
def test_the_sums_do_not_grow_with_the_resets(fake, monkeypatch, options):
    folder = recorded(fake, f"-g MEM --kernels {options}", RESETS.format(steps=300))
    monkeypatch.setattr(journal, "CHUNK", 500)
    (process,) = Fold(folder, 0).finish().processes.values()
    assert len(process.facts.names) < 25
    assert len(process.calls.sets) < 25
    assert len(process.calls.began) < 100
    assert len(process.listings[0].keys) < 10


def test_a_reset_drops_the_power_that_was_folded_before_it(fake, monkeypatch):
    code = """
        gpu.use()
        for watts in (400, 400, 400, 400, 400, 400, 100, 100):
            if watts == 400: marker.reset("work")
            with region("work"): gpu.launch(0.5, watts=watts)
            gpu.sync()
        marker.reset("work")
        with region("work"): gpu.launch(1, watts=200)
        gpu.sync()
    """
    folder = recorded(fake, "-g ENERGY", code)
    expected = result_of(folder)["work"]["mean_power"].value
    monkeypatch.setattr(energy_fold, "CHUNK_SECONDS", 0.6)
    monkeypatch.setattr(journal, "CHUNK", 8)
    assert result_of(folder)["work"]["mean_power"].value == approx(expected, rel=0.05)


@pytest.mark.soak
@pytest.mark.parametrize("reset", [False, True])
def test_flops_are_right_past_100_000_pairs_of_a_region_and_a_kernel(fake, reset):
    """`outer` runs its second kernel only once the library has forgotten its first."""
    code = f"""
        gpu.use()
        def work():
            for k in range(1000): gpu.launch(2e-5, dfma=1e7, kernel=f"k{{k}}")
            gpu.sync()
        def outer(**work):
            with region("outer"):
                for _ in range(200): gpu.launch(1e-3, **work)
        outer(dfma=1e8, kernel="fma")
        for step in range(110):
            marker.reset("step")
            with region("step" if {reset} or step == 109 else f"step {{step}}"): work()
        outer(dadd=1e8, kernel="add")
        gpu.sync()
    """
    result = fake.python("-g FLOPS_DP", code).result
    assert covers(result["step"]["dp_flops"], 2e10, slack=0.01)
    assert covers(result["outer"]["dp_flops"], 6e10, slack=0.01, width=0.5)


def test_a_kernel_is_counted_after_100_000_others(fake):
    code = """
        gpu.use()
        for k in range(101_000): gpu.launch(1e-6, kernel=f"k{k}")
        for _ in range(5):
            with region("late"): gpu.launch(dfma=1000, kernel="late")
    """
    result = fake.python("-g FLOPS_DP --counting windows", code).result
    assert not result.partial
    assert covers(result["late"]["dp_flops"], 10_000, width=1)


@pytest.mark.parametrize("counting", ["continuous", "windows"])
def test_past_the_limit_on_listing_a_kernel_s_interval_holds_the_truth(fake, counting):
    launcher = (
        "import perfctr.launch.plan as p, perfctr.cli.main as m; p.MOST_LAUNCHES = 60; m.run()"
    )
    fake.launcher = ["-c", launcher]
    code = """
        gpu.use()
        for name, kernel, count in (("before", "k", 20), ("across", "k", 100), ("after", "k", 50)):
            with region(name):
                for _ in range(count): gpu.launch(1e-3, read=1e6, kernel=kernel)
                gpu.sync()
            time.sleep(0.05)
    """
    result = fake.python(f"-g MEM --kernels --counting {counting} -o r.prom", code).result
    assert (result["before/k"].calls, "calls" in result["before/k"]) == (20, False)
    cut = {"across/k": 100} | {"after/k": 50} if counting == "continuous" else {"across/k": 100}
    for name, count in cut.items():
        assert "first 60" in result[name]["calls"].reason
        assert all(value.quality != "exact" for value in result[name].metrics.values())
        rounding = 1e-6  # the trace has whole nanoseconds
        assert covers(result[name]["gpu_time"], count * 1e-3, slack=rounding, width=10)
        seconds = result[name]["gpu_time"]
        assert abs(seconds.value - count * 1e-3) - 1e-9 * count * 1e-3 <= seconds.error
        assert covers(result[name]["dram_read_bytes"], count * 1e6, width=10)
    assert result["across"]["dram_read_bytes"].value == approx(1e8, rel=0.01)
    calls = [line for line in (fake.folder / "r.prom").open() if line.startswith("perfctr_calls")]
    assert len(calls) == 4


@pytest.mark.soak
def test_past_a_million_launches_a_kernel_s_time_is_a_lower_bound(fake):
    code = """
        gpu.use()
        for kernel, batches in (("early", 6000), ("late", 1500)):
            for _ in range(batches):
                for _ in range(200): gpu.launch(1e-5, kernel=kernel)
                gpu.sync()
    """
    run = fake.python("-g TIME", code, marked=False)
    for kernel, seconds in (("early", 12), ("late", 3)):
        least, most = run[kernel]["gpu_time"].ends
        assert least < seconds < most < 2 * seconds
        assert "first 1,000,000" in run[kernel]["calls"].reason


def test_counts_are_unavailable_once_the_library_has_run_out_of_memory(tmp_path):
    run = synthetic.Run(tmp_path, synthetic.COUNTERS[0])
    run.go_on(1, 10)
    run.journal.write(synthetic.with_text(r.RECORD_NOTE, flags=r.NOTE_OUT_OF_MEMORY))
    run.end()
    result = result_of(run.folder)
    assert "out of memory" in result["all"][synthetic.COUNTERS[0]].reason
    assert (result["all"]["gpu_time"].quality, len(result.warnings)) == ("exact", 1)


@pytest.mark.parametrize("counting", ["continuous", "windows"])
@pytest.mark.parametrize("earlier", [2**32 - 2, 2**32 - 1, 5 * 2**32 + 2**31])
def test_launch_numbers_go_on_past_32_bits(fake, monkeypatch, counting, earlier):
    code = """
        gpu.use()
        for step in range(20):
            with region("work"):
                gpu.launch(1e-3, dfma=1e7, dadd=1e6, kernel="a")
                gpu.launch(2e-3, dfma=1e6, dadd=3e7, kernel="b")
        gpu.sync()
    """
    folder = recorded(fake, f"-g FLOPS_DP --counting {counting}", code)
    expected = result_of(folder)
    assert covers(expected["work"]["dp_flops"], 20 * 5.3e7, width=1)

    (path,) = folder.journals(0)
    records = np.memmap(path, r.RAW)[1:]
    spans, kinds = records.view(r.SPAN), records.view(r.HEADING)["kind"]
    naming = (kinds == r.RECORD_SPAN) & r.has(spans, r.SPAN_TIMED | r.SPAN_WINDOW)
    for column, rows in (
        (spans["launches"], naming),
        (records.view(r.VALUE)["launch"], kinds == r.RECORD_VALUE),
        (records.view(r.INSTRUCTION)["launch"], kinds == r.RECORD_INSTRUCTION),
    ):
        column[rows] = (column[rows].astype(np.int64) + earlier) % 2**32
    attach = fold_process.attach

    def attach_late(work, *when):
        work.launches = earlier
        attach(work, *when)

    monkeypatch.setattr(fold_process, "attach", attach_late)
    assert_alike(result_of(folder), expected)
