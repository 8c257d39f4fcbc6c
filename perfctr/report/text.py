"""Numbers and names as people read them."""

import math
import re

from perfctr.model.value import Value

GAP = "..."
PREFIXES = {-3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P", 6: "E"}
RATES = {"flop/s", "op/s", "B/s", "flop/J", "B/J", "Hz"}
COUNTS = {"", "B", "flop", "op"}
SMALL = {"s", "J"}
NAMESPACE = re.compile(r"\b\w+::")


def printable(text: str) -> str:
    """A name must not be able to steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(name: str, width: int) -> str:
    """Printable, and no longer than `width`. Namespaces go first, and then the middle."""
    name = printable(name)
    if len(name) > width:
        name = NAMESPACE.sub("", name)
    tail = (width - len(GAP)) // 2
    return name if len(name) <= width else name[: width - len(GAP) - tail] + GAP + name[-tail:]


def _prefixed(number: float, unit: str, lowest: int, highest: int, digits: int = 5) -> str:
    number = float(f"{number:.{digits}g}")
    power = math.floor(math.log10(abs(number)) / 3) if number else 0
    power = min(max(power, lowest), highest)
    return f"{number / 1000.0**power:.5g} {PREFIXES[power]}{unit}"


def rounded(number: float, unit: str) -> str:
    """To three digits, for a sentence or an axis."""
    scaled = unit in RATES or (unit in COUNTS and abs(number) >= 1e3)
    powers = (-3, 0) if unit in SMALL else (0, 6 if scaled else 0)
    return _prefixed(number, printable(unit), *powers, digits=3).strip()


def amount(value: Value) -> str:
    """Counts keep every digit. Rates and small times get an SI prefix."""
    if value.value is None:
        return "n/a"
    number, unit = value.value, printable(value.unit)
    if unit in RATES or unit in SMALL:
        return _prefixed(number, unit, *((0, 6) if unit in RATES else (-3, 0)))
    whole = float(number).is_integer() or abs(number) >= 1e5
    return f"{number:.0f} {unit}".strip() if whole else f"{number:.5g} {unit}".strip()


def interval(value: Value) -> str:
    if value.error is not None and value.value:
        return f" ±{_percent(value.error / abs(value.value))}"
    return f" ±{value.error:.2g}" if value.error else ""


def quality(value: Value) -> str:
    if value.quality != "estimated":
        return value.quality
    text = "estimated" + interval(value)
    if value.coverage is not None:
        text += f", {_percent(value.coverage)} counted"
    return text


def brief(value: Value) -> str:
    """For narrow cells: every number is rounded, and an estimate's interval follows it."""
    text = amount(value)
    if value.value is not None and abs(value.value) >= 1e5 and value.unit in COUNTS:
        text = _prefixed(value.value, printable(value.unit), 0, 6)
    if value.quality != "estimated":
        return text
    return text + (interval(value) or " (est.)")


def _percent(share: float) -> str:
    percent = 100 * share
    if 0 < percent < 0.01:
        return "0.01%"
    return f"{percent:.0f}%" if percent >= 10 else f"{percent:.2g}%"
