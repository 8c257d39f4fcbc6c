"""Runs the real command line, and builds native test programs."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from pytest import approx

import perfctr

TESTS = Path(__file__).parent
ROOT = TESTS.parent
PERFCTR = [sys.executable, "-m", "perfctr"]
CRASHES = signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL
PRELUDE = "import os, sys, time\nfrom perfctr import marker\nfrom perfctr.marker import region\n"
STOP_WATCHING_THREAD = "from perfctr import watch\nwatch.use('')\n"
IDLE_WATTS = 100  # of the fake GPU
UNIFORM_LOOP = """
    gpu.use()
    for _ in range({calls}):
        with region("work"):
            gpu.launch(2e-3, dfma=1000, tensor=500, read=4096, written=1024)
    gpu.sync()
"""


# `struct logged` of fakes/fake.h
LOGGED = np.dtype(
    [
        ("start", "f8"),
        ("end", "f8"),
        ("load", "10f8"),
        ("pid", "i4"),
        ("kernel", "?"),
        ("patched", "?"),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Between:
    """A truth that is known to lie in a range. It equals any number in that range."""

    least: float
    most: float

    def __eq__(self, number):
        return number is not None and self.least <= number <= self.most

    def nearest(self, number):
        return min(max(number, self.least), self.most)

    def within(self, share):
        return Between(self.least * (1 - share), self.most * (1 + share))


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    path: Path

    @property
    def result(self):
        assert self.path.exists(), self.stderr
        return perfctr.load(self.path)

    def __getitem__(self, key):
        return self.result[key]

    def stopwatch(self, name, clock="gpu_time"):
        """A region's true `gpu_time`, `wall_time` or `overhead`, from programs/stopwatch.py."""
        lines = self.path.with_name("stopwatch.jsonl").read_text().splitlines()
        calls = [call[clock] for call in map(json.loads, lines) if call["name"] == name]
        least, most = map(sum, zip(*calls, strict=True))
        return Between(least, most).within(1e-6)  # events give 32-bit floats

    def true_energy(self, name, joules, seconds):
        """Of a region whose kernels take those. The GPU idles for the rest of its time."""
        time = self.stopwatch(name)
        return Between(*(joules + IDLE_WATTS * (t - seconds) for t in (time.least, time.most)))


class Cli:
    def __init__(self, folder, environment, prelude=PRELUDE):
        self.folder, self.environment, self.prelude = folder, environment, prelude
        self.output = folder / "result.json"
        self.launcher = PERFCTR[1:]

    def run(self, *arguments, input="", timeout=180, **variables):
        self.output.unlink(missing_ok=True)
        (self.folder / "stopwatch.jsonl").unlink(missing_ok=True)
        done = subprocess.run(
            [sys.executable, *self.launcher, *map(str, arguments)],
            input=input,
            env={**self.environment, **{name: str(value) for name, value in variables.items()}},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if re.search("Traceback|RuntimeWarning", done.stderr) or -done.returncode in CRASHES:
            raise subprocess.SubprocessError(f"status {done.returncode}\n{done.stderr}")
        return Run(done.returncode, done.stdout, done.stderr, self.output)

    def measure(self, options, *command, status=0, marked=True, **settings):
        run = self.run(*options.split(), *["-m"] * marked, "-o", self.output, *command, **settings)
        if run.status != status:
            raise subprocess.SubprocessError(f"status {run.status}, not {status}\n{run.stderr}")
        return run

    def script(self, code):
        path = self.folder / "program.py"
        path.write_text(self.prelude + textwrap.dedent(code))
        return [sys.executable, path]

    def python(self, options, code, virtual_clock=False, **settings):
        """On the virtual clock of fakes/clock.c, the script takes the same time in every run."""
        if not virtual_clock:
            return self.measure(options, *self.script(code), **settings)
        # That clock is for one thread. A script that waited for the GIL would lose time on it.
        script = self.script(STOP_WATCHING_THREAD + textwrap.dedent(code))
        preloaded = f"{self.environment.get('LD_PRELOAD', '')} {self.virtual_clock}".strip()
        return self.measure(options, "env", f"LD_PRELOAD={preloaded}", *script, **settings)

    @property
    def virtual_clock(self):
        return Path(self.environment["PERFCTR_LIBCUDA"]).with_name("virtual_clock.so")

    def logged_work(self, card=0):
        """What the fake GPU ran, and when. FAKE_LOG has it log all work."""
        return np.fromfile(self.folder / f"load.{card}", LOGGED)


@cache
def build_flags():
    return subprocess.check_output([*PERFCTR, "config", "--cflags", "--libs"], text=True).split()


def compile_program(source, target, *flags, compiler="cc"):
    subprocess.run([compiler, "-O2", source, "-o", target, *flags, *build_flags()], check=True)
    return target


def mpirun(ranks, command="mpirun"):
    version = subprocess.run([command, "--version"], capture_output=True, text=True).stdout
    lenient = ["--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0)]
    return [command, *(lenient if "Open" in version else []), "-n", str(ranks)]


def kernels_of(result):
    return [region for region in result if region.kernel_of is not None]


def true_steps(run, name, steps):
    """The values of a region that has so many steps of programs/upset.py."""
    return {
        "gpu_time": run.stopwatch(name),
        "energy": run.true_energy(name, 9.2 * steps, 0.023 * steps),
        "dp_flops": Between(2e9 * steps, 2e9 * steps),
        "dram_read_bytes": Between(1e9 * steps, 1e9 * steps),
    }


def covers(value, truth, slack=1e-9, width=0.25):
    """The interval holds the truth, and is no wider than that share of it.

    A 95% interval misses one run in twenty. `slack`, another share, allows for that.
    """
    assert value.value is not None, value.reason
    truth = truth.nearest(value.value) if isinstance(truth, Between) else truth
    (low, high), room = value.ends, slack * abs(truth)
    return low - room <= truth <= high + room and (value.error or 0) <= width * abs(truth)


def right(value, truth, width=0.05):
    """Asserts that it is within 2%, inside an interval of at most that width."""
    assert value.value == approx(truth, rel=0.02), value
    assert covers(value, truth, slack=0.005), (value, truth)
    assert value.error <= width * truth, value
