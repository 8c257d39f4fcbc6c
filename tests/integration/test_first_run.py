"""The child that checks a first run, and then holds the driver open for the program."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from support import PERFCTR

SIBLINGS = """
import glob, json

def siblings():
    '''What each living child of the launcher, other than this program, has open.'''
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            state, parent = open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[:2]
            if int(parent) == os.getppid() and int(pid) != os.getpid() and state != "Z":
                found[pid] = [os.readlink(fd) for fd in glob.glob(f"/proc/{pid}/fd/*")]
        except OSError:
            pass
    return found

gpu.use()
with region("work"):
    gpu.launch()
"""
SHOW = SIBLINGS + "print(json.dumps(siblings()), flush=True)\n"
AWAIT = SIBLINGS + "while siblings(): time.sleep(0.05)\nprint('alone')\n"
PATIENT = "from perfctr.nvidia import isolated as i; i.STAY = {}; import perfctr.__main__"


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("killed", [False, True])
def test_it_holds_none_of_the_user_s_files_and_ends_with_the_launcher(fake, killed):
    program = fake.script(SHOW + "input()")
    command = [
        PERFCTR[0],
        "-c",
        PATIENT.format(600),
        "-g",
        "MEM",
        "--counting=windows",
        "-m",
        *program,
    ]
    with open(fake.folder / "lock", "w") as lock:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [lock.fileno()]}
        launcher = subprocess.Popen(command, env=fake.environment, text=True, **pipes)
    ((pid, files),) = json.loads(launcher.stdout.readline()).items()
    assert [name[:5] for name in files if name != os.devnull] == ["pipe:"]
    if killed:
        launcher.kill()
    launcher.communicate("\n", timeout=60)
    deadline = time.monotonic() + 30
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(pid)


def test_a_later_run_has_no_such_child(fake):
    assert json.loads(fake.python("-g MEM --counting windows", SHOW).stdout)
    assert not json.loads(fake.python("-g MEM --counting windows", SHOW).stdout)


@pytest.mark.parametrize(("stay", "mps"), [(0.5, 0), (600, 1)])
def test_it_leaves_a_long_run_and_takes_no_place_under_mps(fake, stay, mps):
    fake.launcher = ["-c", PATIENT.format(stay)]
    run = fake.python("-g MEM --counting windows", AWAIT, FAKE_MPS=mps, timeout=60)
    assert run.stdout == "alone\n"
    assert run["work"].calls == 1
