"""Other cards, launchers, toolchains and surroundings than the usual ones."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from fakes.build import nvidia_wheel
from pytest import approx
from support import PERFCTR, ROOT, TESTS, compile_program

import perfctr
from perfctr import installed
from perfctr.insight.roofline.profile import read_profile, shipped
from perfctr.model.result import Region, Result
from perfctr.model.value import exact
from perfctr.recording.ranks import find_rank

WORK = """
    gpu.use()
    for _ in range(5):
        with region("work"):
            gpu.launch(1e-3, read=1e6)
"""
HOST_ONLY = ["-g", "TIME", "-m", sys.executable, ROOT / "examples/host_only.py"]


def shell(cli, script, *arguments, **variables):
    """The script has perfctr and the arguments as "$@"."""
    command = ["sh", "-c", script, "sh", *PERFCTR, *map(str, arguments)]
    environment = {**cli.environment, **variables}
    done = subprocess.run(command, cwd=cli.folder, env=environment, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_program_whose_cupti_has_other_names_for_the_counters(fake):
    command = "env", "FAKE_OLD_NAMES=1", *fake.script(WORK)
    work = fake.measure("-g MEM --replay", *command, FAKE_CHIP="GB202")["work"]
    assert work["dram_read_bytes"].value == 5e6


def test_the_sampler_of_cupti_12_6_starts(fake):
    run = fake.python("-g MEM --counting continuous", WORK, FAKE_CUPTI_12_6=1)
    assert run["work"]["dram_read_bytes"].value == approx(5e6, rel=0.02)


def test_a_listing_that_fails_advises_a_cupti_that_the_driver_can_use(fake):
    failing = {"FAKE_FAIL": "cuptiProfilerHostGetBaseMetrics:999", "FAKE_CUDA": 12080}
    assert "cupti-cu12" in fake.run("-e", "--chip", "GH100", **failing).stderr


@pytest.mark.parametrize("counting", ["continuous", "windows"])
def test_shares_of_peak_are_marked_in_a_green_context(fake, counting):
    run = fake.python(f"-g MEM --counting {counting}", WORK + "    gpu.make_green_context()")
    assert "green context" in run["work"]["dram_of_peak"].reason
    assert "green context" in run.stderr
    assert run["work"]["dram_bytes"].reason is None


def test_a_prediction_for_the_a100_takes_its_shared_memory_from_its_sms():
    predictions = perfctr.predict(TESTS / "data/workloads/h100.json", "A100-80GB")
    tiled = next(p for p in predictions if p.region.name == "tiled_product")
    assert (tiled.time.value, tiled.bound) == (approx(0.63, rel=0.02), "shared memory")


def test_datasheet_profiles_agree_with_their_sm_counts_and_clocks():
    for name, profile in shipped().items():
        if profile.source == "datasheet":
            cycles = profile.figures["sm_count"] * profile.figures["clock"]
            lanes = 64 if name.startswith("A100") else 128
            assert profile.figures["fp32_rate"] == approx(2 * lanes * cycles, rel=0.01)
            assert profile.attainable("issue_rate") == 4 * cycles


def test_a_profile_with_no_sm_count_still_predicts_and_says_what_it_lacks(tmp_path):
    (tmp_path / "g.yaml").write_text("dram_bandwidth: 2e12\nfp32_rate: 19.5e12\n")
    found = perfctr.predict(TESTS / "data/workloads/h100.json", read_profile(tmp_path / "g.yaml"))
    tiled = next(p.time for p in found if p.region.name == "tiled_product")
    assert tiled.value and "sm_count and clock" in tiled.reason


@pytest.mark.parametrize("name", ["PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK"])
def test_a_batch_script_s_rank_does_not_hide_its_launcher_s(name):
    assert find_rank({"SLURM_PROCID": "0", name: "3"}) == (3, None)
    assert find_rank({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "4", name: "3"}) == (3, 4)


@pytest.mark.parametrize("stale", [False, True])
def test_ranks_of_an_unknown_launcher_do_not_overwrite_each_other(host, stale):
    program = host.script("""
        import glob
        open(f"{os.getpid()}.began", "w")
        with region(str(os.getpid())):
            while len(glob.glob("*.began")) < 3:
                time.sleep(0.01)
    """)
    if stale:
        (host.folder / "r.X.json").write_text("of an earlier run")
    script = '"$@" & "$@" & "$@" & wait'
    done = shell(host, script, "-g", "TIME", "-m", "-o", "r.%r.json", *program)
    assert len({perfctr.load(path).regions[0].name for path in host.folder.glob("r.X*")}) == 3
    assert done.stderr.count("another process wrote r.X.json") == 2


@pytest.mark.parametrize(
    ("rule", "status", "said"),
    [
        ("gpu_time>5", 0, "taken as a change of 5 s. For a share of A's value, write 5%"),
        ("gpu_time>5%", 1, "fails"),
        ("gpu_time>5ms", 1, "fails"),
        ("gpu_time > 40 ms", 1, "fails"),
        ("gpu_time>42ms", 0, ""),
        ("gpu_time>1e-3s", 1, "fails"),
        ("dram_bytes>1GB", 1, "fails"),
        ("dram_bytes>1GiB", 0, ""),
        ("gpu_time>5GB", 2, "gpu_time is in s, so the limit cannot be in GB"),
    ],
)
def test_a_limit_has_a_unit_or_is_told_which_it_got(host, rule, status, said):
    for name, seconds, size in (("a", 0.1, 1e9), ("b", 0.141, 2.05e9)):
        values = {
            "gpu_time": exact(seconds).named("", "s"),
            "dram_bytes": exact(size).named("", "B"),
        }
        (host.folder / f"{name}.json").write_text(
            Result([Region("r", 0, 1, metrics=values)]).to_json()
        )
    run = host.run("compare", "a.json", "b.json", "--fail-if", rule)
    assert (run.status, said in run.stderr, bool(run.stderr)) == (status, True, bool(said))


def test_ranges_of_nvtx_s_payload_extension_are_ended(host, tmp_path):
    flags = "-isystem", nvidia_wheel() / "include", "-ldl"
    program = compile_program(TESTS / "programs/payloads.c", tmp_path / "payloads", *flags)
    result = host.measure("-g TIME --nvtx", program, marked=False).result
    assert {r.name: r.calls for r in result} == {"NCCL@init": 2, "NCCL@(payload)": 2}
    assert not result.warnings


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_a_program_that_includes_likwid_h(host, tmp_path, compiler):
    (source := tmp_path / "p.c").write_text(
        "#include <likwid.h>\n#include <likwid-marker.h>\n"
        'int main() { LIKWID_NVMARKER_START("copy"); LIKWID_NVMARKER_STOP("copy"); }'
    )
    program = compile_program(source, tmp_path / "p", "-DLIKWID_NVMON", compiler=compiler)
    assert host.measure("-g TIME", program)["copy"].calls == 1


@pytest.mark.parametrize("recent", [True, False])
@pytest.mark.parametrize("through", ["itself", "a script", "a shell"])
def test_only_an_old_kokkos_gets_the_deprecated_variable(host, tmp_path, recent, through):
    (tmp_path / "k.c").write_text(
        "#include <stdlib.h>\nconst char *other = "
        + ('"KOKKOS_TOOLS_LIBS"' if recent else "0")
        + ';\nint told(void) { return getenv("KOKKOS_PROFILE_LIBRARY") ? 3 : 0; }'
    )
    (tmp_path / "p.c").write_text("int told(void); int main() { return told(); }")
    (tmp_path / "job.sh").write_text("./p")
    build = (
        'cc -shared -fPIC k.c -o libkokkoscore.so; cc p.c -o p -L. -lkokkoscore -Wl,-rpath,"$PWD"'
    )
    subprocess.run(["sh", "-ec", build], cwd=tmp_path, check=True)
    command = {"itself": ["./p"], "a script": ["sh", "job.sh"], "a shell": ["sh", "-c", ":; ./p"]}
    host.measure("-g TIME --kokkos", *command[through], status=0 if recent else 3)


@pytest.mark.parametrize("options", ["-m", "--nvtx", ""])
def test_a_lost_environment_is_named_as_a_cause(fake, options):
    run = fake.measure(f"-g MEM {options}", "env", "-i", "true", marked=False)
    assert "`env -i`, sudo" in run.stderr


def test_a_disk_that_is_full_from_the_start_is_named(fake):
    program = fake.script(WORK)
    run = fake.measure("-g TIME", "sh", "-c", 'ulimit -f 8; exec "$@"', "sh", *program)
    assert run.result.partial
    assert ["disk is probably full" in warning for warning in run.result.warnings] == [True]


def test_with_stderr_closed_no_message_lands_in_the_csv(fake):
    program = fake.script(WORK + '    marker.stop("other")\n    assert sys.stderr is None')
    arguments = "-g", "MEM", "-m", "-O", *program
    closed = shell(fake, '"$@" 2>&-', *arguments)
    assert closed.returncode == 0
    assert "work" in closed.stdout and "perfctr:" not in closed.stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (HOST_ONLY, 0),
        (["-o", "r.json", *HOST_ONLY], 2),
        (["-g", "./mine.yaml", "true"], 2),
        (["-g", "TIME", "./program"], 127),
        (["-a"], 0),
        (["--check-permissions"], 125),
        (["report", "r.json"], 2),
        (["report", TESTS / "data/workloads/h100.json", "-o", "r.html"], 2),
        (["compare", "a.json", "b.json"], 2),
    ],
)
def test_a_working_folder_that_was_deleted(host, arguments, status):
    done = shell(host, 'mkdir gone; cd gone; rmdir ../gone; "$@"', *arguments)
    assert done.returncode == status, done.stderr


def test_a_home_that_cannot_be_written_leaves_no_warning_and_no_folder(host):
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), "/proc/none")
    run = host.run("report", TESTS / "data/workloads/h100.json", "-o", "r.svg", **homes)
    assert (run.status, run.stderr, os.listdir(host.folder / "tmp")) == (0, "", [])


@pytest.mark.parametrize("data", ["data", "my data"])
def test_flags_for_an_install_path_with_a_space(host, tmp_path, data):
    shutil.copytree(installed.ROOT, root := tmp_path / "my tools" / "_perfctr")
    launcher = (
        "from pathlib import Path; from perfctr import installed as i\n"
        "for k in ('LIBRARY', 'INCLUDE', 'CMAKE', 'ROOT'):\n"
        f"    setattr(i, k, Path({str(root)!r}) / getattr(i, k).relative_to(i.ROOT))\n"
        "from perfctr.cli.main import run; run()"
    )
    config = shlex.join([sys.executable, "-c", launcher, "config", "--cflags", "--libs"])
    flags = f"$({config})" if data == "data" else f'"$({config})"'
    build = f"{'eval' * (data != 'data')} cc {TESTS}/programs/threads.c -o c -pthread {flags}"
    done = shell(host, f"{build} && ./c && ldd c", XDG_DATA_HOME=str(tmp_path / data))
    assert (done.returncode, "not found" in done.stdout) == (0, False), done.stderr
    assert ("with make or eval" in done.stderr) == (data != "data")


@pytest.mark.parametrize(("visible", "logged"), [("0,1", 1), ("1,0", 2)])
def test_power_is_logged_only_for_the_gpus_that_are_chosen_or_used(fake, visible, logged):
    program = fake.script("""
        gpu.use()
        with region("work"):
            gpu.launch(0.5, watts=300); gpu.sync()
        print(open(os.environ["PERFCTR_RUN"] + "/../power.jsonl").read())
    """)
    run = fake.measure(
        "-g ENERGY -G 0", "env", f"CUDA_VISIBLE_DEVICES={visible}", *program, FAKE_GPUS=2
    )
    assert len({json.loads(line)["uuid"] for line in run.stdout.split("\n") if line}) == logged
    assert run["work"]["energy"].value > 0
