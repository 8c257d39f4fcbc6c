"""Output files among other programs: locks, log rotation, the node exporter, and secrets."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import PERFCTR, TESTS

import perfctr
from perfctr.cli.claims import Claim
from perfctr.model.result import Region, Result
from perfctr.model.value import exact
from perfctr.report import prom

UNTIL_TOLD = """
    with region("work"): pass
    print(flush=True)
    sys.stdin.readline()
"""
SECRET = "s3cr3t-value"
ARGUMENTS = ["--hf-token", SECRET, f"API_KEY={SECRET}", "--max-tokens", "512"]
MASKED = ["--hf-token", "***", "API_KEY=***", "--max-tokens", "512"]


@contextmanager
def running(cli, options, *arguments):
    """The program runs until the block ends."""
    command = [*PERFCTR, *options.split(), *cli.script(UNTIL_TOLD), *arguments]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env=cli.environment, cwd=cli.folder, **pipes) as launcher:
        try:
            launcher.stdout.readline()
            yield
            launcher.communicate(b"\n", timeout=30)
        finally:
            launcher.kill()
    assert launcher.returncode == 0


def await_content(path):
    deadline = time.monotonic() + 30
    while not (path.exists() and path.stat().st_size):
        assert time.monotonic() < deadline, f"{path.name} was not written"
        time.sleep(0.02)


def files_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def test_a_folder_that_another_program_has_locked_holds_nothing_up(host):
    output, folder = host.folder / "r.X.json", os.open(host.folder, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with running(host, "-g TIME -m --every 100ms -o r.%r.json"):
        await_content(output)
    os.close(folder)
    assert not perfctr.load(output).partial


@pytest.mark.parametrize("name", ["r.X.json", "r.%r.json"])
def test_a_file_that_is_rotated_or_deleted_is_written_again(host, name):
    output = host.folder / "r.X.json"
    with running(host, f"-g TIME -m --every 100ms -o {name}"):
        await_content(output)
        output.rename(host.folder / "rotated")
        await_content(output)
        os.truncate(output, 0)
        await_content(output)
        output.unlink()
    assert not perfctr.load(output).partial
    assert files_in(host.folder) == ["not-a-library", "program.py", "r.X.json", "rotated"]


def claims_of_ranks(path, count, monkeypatch):
    claims = []
    for pid in range(count):
        with monkeypatch.context() as patch:
            patch.setattr(os, "getpid", lambda pid=pid: pid)
            claims.append(Claim(path))
    return claims


def settle(claim, text):
    claim.spare.write_text(text)
    return claim.settle()


@pytest.mark.parametrize("stale", [False, True])
def test_of_ranks_that_settle_at_once_one_gets_the_name(tmp_path, monkeypatch, stale):
    def at_once(claim):
        claim.spare.write_text(claim.spare.name)
        barrier.wait()
        return claim.settle()

    barrier = Barrier(8)
    for attempt in range(20):
        (folder := tmp_path / str(attempt)).mkdir()
        if stale:
            (folder / "r.json").write_text("of an earlier run")
        claims = claims_of_ranks(folder / "r.json", 8, monkeypatch)
        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(at_once, claims)) == 1
        texts = sorted(path.read_text() for path in folder.iterdir())
        assert texts == sorted(claim.spare.name for claim in claims)


def test_ranks_keep_to_their_own_files_when_the_shared_name_is_rotated(tmp_path, monkeypatch):
    first, second = claims_of_ranks(tmp_path / "r.json", 2, monkeypatch)
    assert (settle(first, "first 1"), settle(second, "second 1")) == (True, False)
    first.path.unlink()
    assert (settle(second, "second 2"), settle(first, "first 2")) == (False, True)
    assert (first.path.read_text(), second.fallback.read_text()) == ("first 2", "second 2")
    assert len(files_in(tmp_path)) == 2


def test_the_lock_of_a_rank_that_was_killed_costs_a_second_once(tmp_path):
    (tmp_path / ".r.json.perfctr-lock").touch()
    began = time.monotonic()
    assert settle(Claim(tmp_path / "r.json"), "result")
    assert time.monotonic() - began < 3
    assert files_in(tmp_path) == ["r.json"]


def test_no_reader_s_pattern_matches_a_spare_file(host):
    spare = Claim(host.folder / "r.prom").spare
    host.run("report", TESTS / "data/fake-short-region.json", f"--output={spare}")
    assert "perfctr_calls{" in spare.read_text()
    assert (spare.name.startswith("."), spare.name.endswith(".prom")) == (True, False)


def test_an_interim_report_replaces_a_result_of_other_ranks(host):
    host.output.with_name("r.json").write_text(Result(ranks=[7]).to_json())
    host.environment |= {"RANK": "0", "WORLD_SIZE": "1"}
    with running(host, "-g TIME -m"):
        (folder,) = (host.folder / "tmp").glob("perfctr-*")
        run = host.run("report", folder, "--output=r.json")
    assert (run.status, perfctr.load(host.folder / "r.json").ranks) == (0, [0])


def series(text):
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return {(sample.name, frozenset(sample.labels.items())) for sample in samples}


def run_labels(path):
    return {dict(labels)["run"] for _, labels in series(path.read_text())}


@pytest.mark.parametrize("options", ["-g TIME -m", "-g MEM -t 10ms"])
def test_a_run_has_one_label_in_its_interim_final_and_converted_files(fake, options):
    output = fake.folder / "r.prom"
    with running(fake, f"{options} --every 100ms -o r.prom -o r.json"):
        await_content(output)
        (label,) = run_labels(output)
    fake.run("report", "r.json", "-o", "again.prom")
    assert run_labels(output) == run_labels(fake.folder / "again.prom") == {label}


@pytest.mark.parametrize("options", ["-g TIME -m", "-g MEM -t 10ms"])
def test_two_like_jobs_of_the_same_second_share_no_series(fake, options):
    with running(fake, f"{options} -o a.json"), running(fake, f"{options} -o b.json"):
        pass
    first, second = (perfctr.load(fake.folder / name) for name in ("a.json", "b.json"))
    second.started = first.started
    ours, theirs = series(prom.render(first)), series(prom.render(second))
    assert len(ours) == len(theirs) > 2
    assert not ours & theirs
    assert not {"job", "instance"} & {name for _, labels in ours for name, _ in labels}


def test_a_merged_result_shares_no_series_with_its_ranks():
    ranks = [Result([Region("work", 0, 1)], ranks=[rank], launcher=str(rank)) for rank in (0, 1)]
    assert not series(prom.render(perfctr.merge(ranks))) & series(prom.render(ranks[0]))


def test_a_metric_s_help_is_the_same_whatever_its_group_calls_it():
    def helps(key, label, unit):
        text = prom.render(Result([Region("work", 0, 1, {key: exact(1).named(label, unit)})]))
        return [line for line in text.splitlines() if line.startswith("#")]

    assert helps("my.rate", "Tokens", "token/s") == helps("my_rate", "Images", "image/s")


def files_with_the_secret(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if SECRET.encode() in path.read_bytes()]


EVERY_FORMAT = " ".join(f"-o r.{kind}" for kind in ("json", "html", "txt", "csv", "trace", "prom"))


@pytest.mark.parametrize("options", ["-g TIME -m", "-g MEM -t 10ms"])
def test_no_file_of_a_run_has_the_secret(fake, options):
    with running(fake, f"{options} {EVERY_FORMAT}", *ARGUMENTS):
        (manifest,) = (fake.folder / "tmp").glob("perfctr-*/run.json")
        assert json.loads(manifest.read_text())["command"][2:] == MASKED
    assert not files_with_the_secret(fake.folder)
    assert "--max-tokens 512" in (fake.folder / "r.html").read_text()


def test_the_program_gets_its_real_arguments(host):
    run = host.measure("-g TIME", "echo", *ARGUMENTS)
    assert (run.stdout.split(), run.result.command[1:]) == (ARGUMENTS, MASKED)


def test_measure_masks_its_script_s_arguments(host):
    program = host.script("""
        import perfctr
        with perfctr.measure() as run: pass
        print(run.result.to_json())
    """)
    printed = subprocess.check_output([*program, *ARGUMENTS], env=host.environment)
    assert json.loads(printed)["command"][2:] == MASKED


def test_a_stored_result_is_masked_when_it_is_opened(host):
    advice = f"Run `{shlex.join(['sudo', 'python', '-m', 'perfctr', 'app', *ARGUMENTS])}`."
    value = {"value": None, "unit": "B", "quality": "unavailable", "reason": advice}
    region = {"name": "token=7", "gpu": 0, "calls": 1, "metrics": {"bytes": value}}
    old = {"format": 1, "regions": [region], "command": ["app", *ARGUMENTS], "warnings": [advice]}
    for name in ("a.json", "b.json"):
        (host.folder / name).write_text(json.dumps(old))
    run = host.run("report", "a.json", "b.json", *EVERY_FORMAT.replace("-o r.trace", "").split())
    assert sorted(files_with_the_secret(host.folder)) == ["a.json", "b.json"]
    assert (run.status, SECRET in run.stderr) == (0, False), run.stderr
    result = perfctr.load(host.folder / "a.json")
    assert result["token=7"]["bytes"].reason == advice.replace(SECRET, "***")


@pytest.mark.parametrize("name", ["fake-timeline-run", "fake-traced-run"])
def test_a_stored_run_folder_is_masked_when_it_is_reported(host, name):
    manifest = shutil.copytree(TESTS / "data" / name, host.folder / "tmp/perfctr-old") / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"command": ARGUMENTS}))
    run = host.run("report", "-o", host.output)
    assert json.loads(host.output.read_text())["command"] == MASKED
    assert (" ".join(MASKED) in run.stderr, SECRET in run.stderr) == (True, False)
