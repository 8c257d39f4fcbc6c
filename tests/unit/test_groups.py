"""Group files and formulas, and the built-in groups against the real CUPTI host API."""

import json
import os

import pytest
from fakes.build import nvidia_wheel
from pytest import approx
from support import Cli

from perfctr.groups.formula import Formula
from perfctr.groups.library import find_groups, read_group
from perfctr.model.errors import UsageError
from perfctr.model.value import estimated, exact, unavailable
from perfctr.nvidia import catalog
from perfctr.nvidia.catalog import Catalog, Fit, fit_each
from perfctr.nvidia.isolated import isolated
from perfctr.nvidia.libraries import Libraries, Search

READS = """\
name: READS
summary: Bytes read from device memory
events:
  reads: dram__bytes_read.sum
metrics:
  read_rate: {label: Read bandwidth, unit: B/s, formula: reads / gpu_time}
"""
VALUES = {"a": exact(6), "zero": exact(0), "e": estimated(10, 1, 0.5), "u": unavailable("why")}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("a + 2 * 3", 12),
        ("-a / 4", -1.5),
        ("1 + a^2 * 2", 73),
        ("1e-6 * 1E6", 1),
        ("max(a, 7) - min(a, 7) + sqrt(abs(-4))", 3),
        ("zero_unless(u, zero) + zero_unless(a, zero)", 6),
    ],
)
def test_formulas(text, number):
    assert Formula(text).evaluate(VALUES) == exact(number)


def test_quality_carries_through_a_formula():
    value = Formula("a * e / 2").evaluate(VALUES)
    assert (value.value, value.error, value.coverage) == (30, approx(3), 0.5)
    assert Formula("max(10.5, e)").evaluate(VALUES).error == 0.5
    assert Formula("1 / (e - 8)").evaluate(VALUES).error == 0.5
    assert Formula("a + u").evaluate(VALUES).reason == "why"
    for text in ("zero_unless(u, a)", "a / zero", "sqrt(-a)", "9^9^9^9", "1e300 * 1e300"):
        assert Formula(text).evaluate(VALUES).quality == "unavailable"


@pytest.mark.parametrize(
    "text",
    ["open('x')", "a.real", "a[0]", "'a'", "lambda: 1", "a < 1", "a +", "max(a)", "-" * 500 + "a"],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(ValueError):
        Formula(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_group_file_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "r.yaml").write_bytes(READS.replace("\n", "\r\n").encode(encoding))
    group = read_group(tmp_path / "r.yaml")
    values = group.evaluate({"gpu_time": exact(2)}, {"dram__bytes_read.sum": exact(10)})
    assert (group.name, values) == ("READS", {"read_rate": exact(5).named("Read bandwidth", "B/s")})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("events:", "event:", "line 3: unknown key 'event'.*Did you mean events"),
        ("reads /", "read /", "line 6: .*'read', which is not defined. Did you mean reads"),
        ("metrics:", "  reads: lts__t_bytes.sum\nmetrics:", "line 5: 'reads' appears twice"),
        ("  reads:", "\treads:", "line 4: .*not tabs"),
        ("dram__bytes_read.sum", "a,b", "line 4: .*needs a counter name"),
        ("reads / gpu_time", "max(reads, 1)", "line 6: .*comma in quotes"),
        (", formula: reads / gpu_time", "", "line 6: .*needs a formula"),
        ("  reads:", "  calls:", "line 4: .*built-in"),
        (READS, READS + "variants:\n- {has: 5}", "line 8: 'has' needs a counter name"),
        (READS, READS + "variants:\n- {events: {}}", "line 8: a variant needs 'chips'"),
        ("events:", "events: &a\n  <<: *a", "line 4: .a is inside what it stands for"),
        (READS, "", "is empty"),
        (READS, "- a", "line 1: .*must be a mapping"),
        (READS, READS + "variants:\n- {chips: TU*, events: {reads: }}", "not defined on TU"),
    ],
)
def test_a_bad_group_file_is_refused_with_the_line_and_the_fix(tmp_path, old, new, message):
    (tmp_path / "r.yaml").write_text(READS.replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_group(tmp_path / "r.yaml")


@pytest.fixture(scope="module")
def real():
    return Libraries(Search(), Search(str(nvidia_wheel() / "lib/libcupti.so.13")), None)


def test_listings_for_a_chip_need_no_gpu(tmp_path, real):
    cli = Cli(tmp_path, {**os.environ, "PERFCTR_CUPTI": real.cupti.path})
    assert "Counter passes on GH100: 2" in cli.run("-H", "-g", "FLOPS_DP", "--chip", "gh100").stdout
    assert "dram__bytes_op_read.sum" in cli.run("-H", "-g", "MEM", "--chip", "GB202").stdout
    assert "unavailable" in cli.run("-a", "--chip", "GB20B").stdout
    assert len(cli.run("-e", "--chip", "GH100").stdout.splitlines()) > 3000
    found = cli.run("-E", "DRAM*bytes_", "--chip", "GH100").stdout.splitlines()
    assert [line.split()[0] for line in found] == ["dram__bytes_read", "dram__bytes_write"]
    assert "Counters" in cli.run("-i", "--chip", "GH100").stdout
    wrong = cli.run("-e", "--chip", "GH10")
    assert (wrong.status, "Did you mean GH100?" in wrong.stderr) == (2, True)


def test_a_group_can_use_others_but_not_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFCTR_GROUPS", str(tmp_path))
    (tmp_path / "mine.yaml").write_text("uses: MEM\nmetrics:\n  kilobytes: dram_bytes / 1000\n")
    assert [group.name for group in find_groups(["mine,MEM"])] == ["MEM", "MINE"]
    (tmp_path / "mine.yaml").write_text("uses: [mine]\n")
    with pytest.raises(UsageError, match="uses itself"):
        find_groups(["mine"])


def test_groups_share_passes_on_the_real_chip(real):
    def passes(names):
        return len(isolated(fit_together, real, find_groups([names])).passes)

    assert passes("FLOPS_DP,FLOPS_SP,FLOPS_HP,MEM,ENERGY") == passes("FLOPS_DP") == 2
    assert passes("ROOFLINE") == 7


def fit_together(libraries, groups):
    return Catalog(libraries, "GH100").fit(groups)


def searched_packings(libraries):
    catalog.known_packing = lambda chip, counters: []
    found = {}
    for chip in Catalog(libraries, "GH100").chips:
        if not chip.startswith("GV"):
            fit = fit_each(libraries, chip, find_groups(["ROOFLINE"])[-1:])[0]
            if isinstance(fit, Fit) and len(fit.passes) > 2:
                found[chip] = fit.passes[2:]
    return found


@pytest.mark.soak
def test_the_known_packings_are_those_that_a_search_finds(real, tmp_path):
    found = isolated(searched_packings, real)
    (fresh := tmp_path / "packings.json").write_text(json.dumps(found, indent=1) + "\n")
    assert json.loads(catalog.PACKINGS.read_text()) == found, f"copy {fresh} to {catalog.PACKINGS}"
