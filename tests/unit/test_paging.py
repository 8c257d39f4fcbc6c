"""How page faults are given to spans, whenever their records come."""

import numpy as np
import pytest

from perfctr.analysis.intervals import paging as fold
from perfctr.analysis.state.calls import NEVER
from perfctr.analysis.state.paging import FAULT_TIME, PAGE_FAULTS, PAGED_STRETCH, Paging
from perfctr.analysis.tables import table
from perfctr.recording import records as r

MOST, SLACK = 256, 10


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(fold, "MOST_ROWS", MOST)


def add_faults(paging, starts, length=20):
    starts = np.array(starts)
    columns = {"role": r.PAGING_FAULTS, "amount": 1, "start": starts, "end": starts + length}
    fold.add_page_events(paging, table(r.PAGING, len(starts), **columns))


def add_spans(paging, edges, **columns):
    spans = table(PAGED_STRETCH, len(edges) - 1, start=edges[:-1], end=edges[1:], **columns)
    fold.add_paged_stretches(paging, spans)


def sums(paging, what=PAGE_FAULTS, column="amount"):
    return pytest.approx(dict(paging.sums[paging.sums["what"] == what][["set", column]].tolist()))


@pytest.mark.parametrize("lag", [-3, 0, 3])
def test_a_long_run_keeps_few_rows_whichever_comes_first(lag):
    paging, reached = Paging(), 0
    for chunk in range(-3, 103):
        if 0 <= chunk - lag < 100:
            add_faults(paging, 10_000 * (chunk - lag) + np.arange(100, 10_000, 2000))
        if 0 <= chunk < 100:
            add_spans(paging, 10_000 * chunk + np.arange(0, 10_001, 1000), set=[1, 2] * 5)
            reached = 10_000 * (chunk + 1)
        fold.place_page_events(paging, None, reached, SLACK)
        assert max(len(paging.stretches), len(paging.waiting)) <= MOST
    assert (sums(paging), paging.misplaced) == ({1: 500, 2: 0}, False)


def test_one_long_span_keeps_few_rows_and_loses_no_fault():
    paging = Paging()
    for chunk in range(50):
        add_faults(paging, 100_000 * chunk + np.arange(100, 100_001, 100))
        fold.place_page_events(paging, None, 0, SLACK)
        assert len(paging.waiting) <= MOST
    add_spans(paging, [0, 10**7], set=1)
    fold.place_page_events(paging, None, NEVER, SLACK)
    assert (sums(paging), sums(paging, FAULT_TIME)) == ({1: 50_000}, {1: 20 * 50_000})


def test_a_reading_across_an_edge_is_shared_by_time_and_may_be_all_on_either_side():
    paging = Paging()
    add_faults(paging, [100, 985])
    add_spans(paging, [0, 1000, 2000], set=[1, 2])
    fold.place_page_events(paging, None, NEVER, SLACK)
    assert sums(paging, FAULT_TIME) == {1: 20 + 15, 2: 5}
    assert [sums(paging, column=end) for end in ("least", "most")] == [{1: 1, 2: 0}, {1: 2, 2: 1}]


def test_a_late_reading_may_have_had_faults_for_only_a_moment():
    paging = Paging()
    add_faults(paging, [100], 50_000_000)
    add_spans(paging, [0, 10**8], set=1)
    fold.place_page_events(paging, None, NEVER, SLACK)
    assert sums(paging, FAULT_TIME, "least") == {1: fold.PROMPT}


@pytest.mark.parametrize(("start", "misplaced"), [(50, True), (20_050, False), (30_050, True)])
def test_a_fault_in_a_span_that_is_forgotten_or_lost_is_noticed(start, misplaced):
    paging, edges = Paging(), np.arange(0, 40_000, 100)
    add_spans(paging, edges, lost=edges[:-1] == 30_000)
    fold.place_page_events(paging, None, NEVER, SLACK)
    add_faults(paging, [start])
    fold.place_page_events(paging, None, NEVER, SLACK)
    assert paging.misplaced == misplaced
