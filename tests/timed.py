"""A pytest plugin for the tests marked `timed`, whose truth assumes a host that keeps up.

The fake GPU follows the real clock. If the tests beside it keep a program off the processor for
10 ms, its regions truly take that much longer. So a timed test that fails is run again with the
machine to itself, under the same bounds. Only a failed assertion is repeated, and support.Cli
raises another error for a traceback, a crash or a hang.
"""

import fcntl

import pytest

REPEATS = 2  # a virtual machine can be held up even when it runs nothing else
QUEUE, MACHINE = range(2)  # bytes of the lock file


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("timed"):
            item.add_marker(pytest.mark.flaky(REPEATS, only_rerun=AssertionError))


@pytest.fixture(autouse=True)
def _share_of_machine(request, tmp_path_factory):
    """A repeat waits for the tests under way, and no other starts until it is over."""
    alone = getattr(request.node, "execution_count", 1) > 1
    with (tmp_path_factory.getbasetemp().parent / "machine.lock").open("a+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, QUEUE)
        fcntl.lockf(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, 1, MACHINE)
        fcntl.lockf(lock, fcntl.LOCK_UN, 1, QUEUE)
        yield
