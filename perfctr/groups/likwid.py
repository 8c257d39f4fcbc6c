"""LIKWID's event names, event sets and .txt group files, put into perfctr's terms."""

import keyword
import re
from typing import Any, NoReturn

import yaml

from perfctr.groups.formula import Formula
from perfctr.groups.model import BUILT_IN_NAMES
from perfctr.model.errors import UsageError, suggestion

SECTIONS = ("SHORT", "EVENTSET", "METRICS", "LONG")
EVENT = re.compile(
    r"(?P<unit>[a-z0-9]+)_(?P<quantity>[a-z0-9_]+?)"
    r"_(?P<rollup>sum|avg|min|max|pct|ratio|max_rate)"
    r"(?:_(?P<rest>per_second|per_cycle_[a-z_]+|(?:pct_of_)?peak_(?:sustained|burst)[a-z_]*))?"
)
SLOTTED = re.compile(r"(?P<event>[\w.]+):GPU\d+", re.IGNORECASE)


def counter_of(event: str) -> str | None:
    """NVIDIA's name for an event such as DRAM_BYTES_READ_SUM. NVIDIA's own is taken too."""
    if "__" in event:
        return event.lower()
    if not (match := EVENT.fullmatch(event.lower())):
        return None
    rest = re.sub(r"(?<=.)_per_second$", ".per_second", match["rest"] or "")
    return f"{match['unit']}__{match['quantity']}.{match['rollup']}{'.' * bool(rest)}{rest}"


def _unknown(event: str) -> str:
    return (
        f"{event} is not an event such as DRAM_BYTES_READ_SUM. `perfctr -E WORD` lists the "
        "counters; add _SUM to one"
    )


def counter_of_slot(word: str) -> str | None:
    """The counter of EVENT:GPU0, or None if the word is not of that form."""
    if not (match := SLOTTED.fullmatch(word)):
        return None
    if not (counter := counter_of(match["event"])):
        raise UsageError(f"{_unknown(match['event'])}.")
    return counter


def is_group_file(source: str) -> bool:
    return bool(re.search(r"^\s*EVENTSET\b", source, re.MULTILINE | re.IGNORECASE))


def to_yaml(source: str, origin: str) -> str:
    return _Converter(origin).convert(source)


class _Converter:
    def __init__(self, origin: str) -> None:
        self.origin, self.number = origin, 0
        self.events: dict[str, str] = {}
        self.metrics: dict[str, dict[str, str]] = {}

    def fail(self, problem: str) -> NoReturn:
        end = "" if problem.endswith(("?", ".")) else "."
        raise UsageError(f"{self.origin}, line {self.number}: {problem}{end}")

    def event(self, words: list[str]) -> None:
        if len(words) != 2 or not re.fullmatch(r"GPU\d+", slot := words[0].upper()):
            self.fail("expected a slot and an event, such as GPU0 DRAM_BYTES_READ_SUM")
        if slot in self.events:
            self.fail(f"{slot} appears twice. Give each event its own slot")
        self.events[slot] = counter_of(words[1]) or self.fail(_unknown(words[1]))

    def metric(self, words: list[str]) -> None:
        if len(words) < 2 or re.search(r"[-+*/^(]$|\bGPU\d+\)*$", words[-2]):
            self.fail("expected a label, then a formula with no spaces in it")
        text = re.sub(r"(?i)\bgpu(?=\d+\b)", "GPU", re.sub(r"(?i)\btime\b", "gpu_time", words[-1]))
        try:
            names = Formula(text).names
        except ValueError as error:
            self.fail(str(error))
        for name in sorted(names - {*self.events, "gpu_time"}):
            self.fail(f"{name} is neither time nor a slot of the EVENTSET above")
        label = " ".join(words[:-1])
        unit = re.search(r"\s*\[([^]]*)\]", label)
        label = (label.replace(unit[0], "", 1).strip() if unit else "") or label
        key = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")
        if not key.isidentifier() or keyword.iskeyword(key) or key in BUILT_IN_NAMES:
            key = f"metric_{key}"
        key += f"_{len(self.metrics) + 1}" if key in self.metrics else ""
        self.metrics[key] = {"label": label, "unit": unit[1] if unit else "", "formula": text}

    def convert(self, source: str) -> str:
        group: dict[str, Any] = {}
        section, lines = "", source.splitlines()
        for number, line in enumerate(lines, 1):
            self.number, words = number, re.sub(r"(^|\s)#.*", "", line).split()
            heading = words[0].upper() if words and (not section or len(words) == 1) else ""
            if not line.strip():
                section = ""
            elif heading == "LONG":
                group["description"] = "\n".join([" ".join(words[1:]), *lines[number:]]).strip()
                break
            elif heading == "SHORT":
                group["summary"] = " ".join(words[1:])
            elif heading in SECTIONS:
                section = heading
            elif words and section:
                (self.event if section == "EVENTSET" else self.metric)(words)
            elif words and heading != "REQUIRE_NOHT":
                hint = suggestion(heading, SECTIONS) or " A blank line ends a section."
                self.fail(f"{words[0]} is in no section.{hint}")
        if not self.events:
            raise UsageError(f"{self.origin} has no events. List them under EVENTSET.")
        return yaml.safe_dump(
            {**group, "events": self.events, "metrics": self.metrics}, sort_keys=False
        )
