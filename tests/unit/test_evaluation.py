"""Peak rates are read from CUPTI only now and then."""

import ctypes
import math
from types import SimpleNamespace

from pytest import approx

from perfctr.nvidia.evaluation import PEAKS_LAST, SM_CLOCK, Evaluator

TENSOR_PEAK = "sm__pipe_tensor_cycles_active.sum.peak_sustained_elapsed.per_second"
DRAM_PEAK, BYTES = "dram__bytes.sum.peak_sustained_elapsed.per_second", "dram__bytes_read.sum"
PERIOD = 1e-3


def truth(sample):
    clock = 1.6e9 + 1e8 * (sample % 4)
    dram = math.nan if sample == 0 else 4e12 if sample < 50 else 2e12
    return {TENSOR_PEAK: 528 * clock, BYTES: sample, DRAM_PEAK: dram, SM_CLOCK: clock}


def evaluated(counters):
    """Each of 100 samples' values, and the counters that CUPTI was asked for."""
    asked = []

    def evaluate(pointer):
        params = pointer._obj
        names = [params.ppMetricNames[at].decode() for at in range(params.numMetrics)]
        values = (ctypes.c_double * len(names)).from_address(params.pMetricValues)
        values[:] = [truth(params.rangeIndex)[name] for name in names]
        asked.extend(names)

    evaluator = Evaluator(counters)
    evaluator.open(SimpleNamespace(cuptiProfilerHostEvaluateToGpuValues=evaluate), 1, {})
    rows = (evaluator.values(sample, sample * PERIOD) for sample in range(100))
    return [dict(zip(evaluator.counters, row, strict=True)) for row in rows], asked


def test_peaks_follow_the_sms_clock_at_once_and_other_clocks_soon():
    rows, asked = evaluated(list(truth(0)))
    late = [sample for sample, row in enumerate(rows) if row != approx(truth(sample), nan_ok=True)]
    assert all(50 <= sample <= 50 + PEAKS_LAST / PERIOD for sample in late)
    assert asked.count(BYTES) == 100
    assert asked.count(TENSOR_PEAK) == asked.count(DRAM_PEAK) <= 11


def test_without_that_clock_the_sms_peaks_are_read_in_each_sample():
    rows, _ = evaluated([TENSOR_PEAK, BYTES])
    assert [row[TENSOR_PEAK] for row in rows] == [truth(at)[TENSOR_PEAK] for at in range(100)]
