"""Runs the real command line, and builds native test programs."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import perfctr

TESTS = Path(__file__).parent
ROOT = TESTS.parent
PERFCTR = [sys.executable, "-m", "perfctr"]
CRASHES = signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL
PRELUDE = "import os, sys, time\nfrom perfctr import marker\nfrom perfctr.marker import region\n"
HOST_STALL = 0.008  # a busy machine can hold the program up that long. Patching adds over 30 ms
UNIFORM_LOOP = """
    gpu.use()
    for _ in range({calls}):
        with region("work"):
            gpu.launch(2e-3, dfma=1000, tensor=500, read=4096, written=1024)
    gpu.sync()
"""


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


class Cli:
    def __init__(self, folder, environment, prelude=PRELUDE):
        self.folder, self.environment, self.prelude = folder, environment, prelude
        self.output = folder / "result.json"
        self.launcher = PERFCTR[1:]

    def run(self, *arguments, input="", timeout=180, **variables):
        self.output.unlink(missing_ok=True)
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

    def python(self, options, code, **settings):
        return self.measure(options, *self.script(code), **settings)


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


def covers(value, truth, slack=1e-9, width=0.25):
    """The interval holds the truth, and is no wider than that share of it.

    A 95% interval misses one run in twenty. `slack`, another share, allows for that.
    """
    assert value.value is not None, value.reason
    error = value.error or 0
    return abs(value.value - truth) - slack * abs(truth) <= error <= width * abs(truth)
