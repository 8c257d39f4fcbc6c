"""The stored result, and the reports made from it."""

import csv
import json
import os

import pytest

import perfctr
from perfctr.model.value import estimated, exact
from perfctr.report.files import render
from perfctr.report.text import amount, quality

LEAST = {
    "format": 1,
    "regions": [
        {
            "name": "triad",
            "gpu": 0,
            "calls": 10,
            "metrics": {
                "dp_flops": {"value": 2684354560, "unit": "flop", "quality": "exact"},
                "energy": {"value": 5.2, "unit": "J", "quality": "estimated", "error": 0.2},
                "bytes": {"value": None, "unit": "B", "quality": "unavailable", "reason": "why"},
            },
        }
    ],
}


@pytest.fixture
def stored(tmp_path):
    def store(old="", new=""):
        (tmp_path / "r.json").write_text(json.dumps(LEAST).replace(old, new))
        return perfctr.load(tmp_path / "r.json")

    return store


def test_the_least_a_result_holds_opens_prints_and_is_stored_again(stored):
    result = stored()
    assert result["triad"]["energy"].error == 0.2
    assert json.loads(result.to_json())["regions"][0]["metrics"] == LEAST["regions"][0]["metrics"]
    text = " ".join(render(result, ".txt").split())
    for row in ("2684354560 flop | exact", "5.2 J | estimated ±3.8%", "n/a | unavailable [1]"):
        assert row in text


def test_a_wrong_key_suggests_the_right_one(stored):
    with pytest.raises(KeyError, match="Did you mean triad"):
        stored()["traid"]
    with pytest.raises(KeyError, match="Did you mean dp_flops"):
        stored()["triad"]["dp_flop"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "Upgrade perfctr"),
        ('"format"', '"other"', "not a perfctr result"),
        ("}}}]}", "", "not JSON"),
        ('"calls": 10', '"calls": "10"', r"got .str.*calls"),
        ("5.2", "NaN", r"Expected .float.*value"),
        ("null", "0", "cannot have the quality"),
        ('"name": "triad", ', "", "name"),
    ],
)
def test_a_damaged_result_is_refused(stored, old, new, message):
    with pytest.raises(perfctr.PerfctrError, match=message):
        stored(old, new)


def test_csv_leaves_an_unmeasured_value_empty(stored):
    rows = list(csv.DictReader(render(stored(), ".csv").splitlines()))
    assert [(row["value"], row["reason"]) for row in rows] == [
        ("2684354560", ""),
        ("5.2", ""),
        ("", "why"),
    ]


def test_a_name_cannot_steer_a_terminal_or_a_spreadsheet(stored):
    result = stored("triad", "=1+1\\u001b[2J")
    assert "Region =1+1\\x1b[2J" in render(result, ".txt")
    assert "\n'=1+1\\x1b[2J," in render(result, ".csv")


@pytest.mark.parametrize(
    ("number", "unit", "text"),
    [
        (2.5e12, "flop/s", "2.5 Tflop/s"),
        (0.00125, "s", "1.25 ms"),
        (3600, "s", "3600 s"),
        (2**40, "B", "1099511627776 B"),
        (0, "B/s", "0 B/s"),
    ],
)
def test_amounts(number, unit, text):
    assert amount(exact(number).named("", unit)) == text


def test_quality_text():
    assert quality(estimated(200, 3, 0.25)) == "estimated ±1.5%, 25% counted"


def test_text_that_is_not_utf_8_is_stored_and_comes_back(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    result = perfctr.Result(command=[name], per_rank=[perfctr.Region(name, 0, 1, rank=0)])
    (tmp_path / "r.json").write_text(result.to_json())
    assert perfctr.load(tmp_path / "r.json") == result
