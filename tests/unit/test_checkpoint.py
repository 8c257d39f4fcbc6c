import resource
import tracemalloc
from dataclasses import dataclass, field

import numpy as np

from perfctr.recording import checkpoint


@dataclass
class Sums:
    count: int = 0
    tables: dict[str, np.ndarray] = field(default_factory=dict)
    note: bytes = b""


def many_tables(count):
    random = np.random.default_rng(1)
    tables = {str(n): random.random(n * 1000) for n in range(count)}
    return Sums(np.int64(count), tables, random.bytes(16))


def test_a_checkpoint_is_stored_without_a_copy_of_all_its_sums(tmp_path):
    sums, path = many_tables(50), tmp_path / checkpoint.NAME
    tracemalloc.start()
    checkpoint.save(path, sums, lambda: None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4
    np.testing.assert_equal(vars(checkpoint.load(path, Sums)), vars(sums))


def test_a_checkpoint_that_does_not_fit_leaves_the_last_one_and_the_recordings(tmp_path):
    path, deleted = tmp_path / checkpoint.NAME, []
    checkpoint.save(path, many_tables(2), lambda: deleted.append(2))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        checkpoint.save(path, many_tables(50), lambda: deleted.append(50))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert deleted == [2]
    assert list(tmp_path.iterdir()) == [path]
    assert checkpoint.load(path, Sums).count == 2
