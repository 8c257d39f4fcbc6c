"""The sampling rule of csrc/sources/draws.c."""

import subprocess

from pytest import approx
from support import ROOT

PROGRAM = r"""
#include <stdio.h>
#include "sources/draws.h"
int main(void) {
    struct draws draws = {.share = 0.002};
    struct stratum counted = {0}, other = {.launches = 1000, .cost = 2000000};
    printf("%g ", draws_odds(&draws, &other, 1000000000));
    draws_charge(&draws, &counted, 0, 12000000, 0);
    printf("%g", draws_odds(&draws, &other, 1000000000));
}
"""


def test_a_kernel_with_no_window_yet_is_forecast_to_cost_as_much_as_the_latest(tmp_path):
    """A second earns 2 ms, for 1,000 launches whose windows take 2 ms, and then 12."""
    sources = [ROOT / "csrc" / name for name in ("sources/draws.c", "base/table.c")]
    command = ["cc", "-I", ROOT / "csrc", *sources, "-x", "c", "-", "-lm", "-o", tmp_path / "odds"]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    odds = map(float, subprocess.check_output([tmp_path / "odds"]).split())
    assert list(odds) == approx([1 / 1000, 1 / 6000], rel=1e-4)
