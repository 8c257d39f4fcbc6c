"""Numbers and names as people read them."""

import math
import re
import textwrap
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from perfctr.model.value import Value

GAP = "..."
PREFIXES = {-3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P", 6: "E"}
RATES = {"flop/s", "op/s", "B/s", "flop/J", "B/J", "Hz"}
COUNTS = {"", "B", "flop", "op"}
# The powers of 1,000 that a unit's prefixes span.
POWERS = {"s": (-3, 0), "J": (-3, 3), **dict.fromkeys({*RATES, *COUNTS, "flop/B"}, (0, 6))}
LARGEST = 1e308  # of a stored number
WIDTH = 100  # of sentences, and of the summary in a pipe or a file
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


def wrapped(text: str, width: int = WIDTH, indent: int = 0) -> str:
    """An interval or a note's mark stays on the line of its number."""
    tied = re.sub(r" (?=±|\[\d+\])", "\0", text)
    settings: dict[str, Any] = {"subsequent_indent": " " * indent, "break_on_hyphens": False}
    return textwrap.fill(tied, min(width, WIDTH), **settings).replace("\0", " ")


def rounded(number: float, unit: str, digits: int = 3) -> str:
    """With an SI prefix, if the unit takes one."""
    number = float(f"{number:.{digits}g}")
    lowest, highest = POWERS.get(unit, (0, 0))
    power = math.floor(math.log10(abs(number)) / 3) if number else 0
    power = min(max(power, lowest), highest)
    return f"{number / 1000.0**power:.9g} {PREFIXES[power]}{printable(unit)}".strip()


def is_bound(value: Value) -> bool:
    """Whether its interval reaches 0, so that only the other end says anything."""
    return bool(value.error) and value.ends[0] <= 0 <= value.ends[1]


def _is_lopsided(value: Value) -> bool:
    """Whether a percentage on both sides would mislead."""
    short, long = sorted(abs(end - (value.value or 0)) for end in value.ends)
    return long > max(2 * short, 0.1 * abs(value.value or 0)) or long > abs(value.value or 0)


def _ends(value: Value) -> str:
    low, high = (
        rounded(float(Context(2, way).create_decimal(f"{end:.9g}")), value.unit)
        for way, end in zip((ROUND_FLOOR, ROUND_CEILING), value.ends, strict=True)
    )
    unit = high.partition(" ")[2]
    return f"{low.removesuffix(f' {unit}')} to {high}"


def _supported(value: Value, most: int) -> str:
    """Down to the place of its error's first digit."""
    number, error = value.value or 0, max(value.error or 0, 0)
    if is_bound(value):
        end = float(
            Context(2, ROUND_CEILING).create_decimal(
                f"{min(abs(value.ends[number >= 0]), LARGEST):.9g}"
            )
        )
        return ("under " if number >= 0 else "over -") + rounded(end, value.unit)
    digits = math.floor(math.log10(abs(number))) - math.floor(math.log10(error)) if error else most
    return rounded(number, value.unit, min(max(digits + 1, 2), most))


def amount(value: Value) -> str:
    """A count with no error keeps every digit. An estimate has those that its interval supports."""
    if value.value is None:
        return "n/a"
    whole = float(value.value).is_integer() or abs(value.value) >= 1e5
    if whole and not value.error and value.unit not in {*RATES, "s", "J"}:
        return f"{value.value:.0f} {printable(value.unit)}".strip()
    return _supported(value, 5)


def interval(value: Value) -> str:
    """Nothing for a bound, which is its own interval."""
    if value.error is None or value.error < 0 or not value.value or is_bound(value):
        return ""
    if _is_lopsided(value):
        return f" ({_ends(value)})"
    return f" ±{_percent(value.error / abs(value.value))}"


def quality(value: Value) -> str:
    if value.quality != "estimated":
        return value.quality
    text = "estimated" + interval(value) * bool(value.error)
    if value.coverage is not None:
        share = "over 99%" if 0.995 <= value.coverage < 1 else _percent(value.coverage)
        text += f", {share} counted"
    return text


def brief(value: Value) -> str:
    """For narrow cells: every number is rounded, and an estimate's interval follows it."""
    text = _supported(value, 5) if abs(value.value or 0) >= 1e5 else amount(value)
    if value.quality != "estimated" or is_bound(value):
        return text
    return text + (interval(value) or " (est.)")


def at_a_glance(value: Value) -> str:
    """To three digits at most, with an interval only if that is over 1%."""
    if value.value is None:
        return "n/a"
    text, error = _supported(value, 3), value.error
    if error is None:
        return text + " (est.)" * (value.quality == "estimated")
    if is_bound(value) or error <= 0.01 * abs(value.value):
        return text
    if _is_lopsided(value):
        return _ends(value)
    return f"{text} ±{math.ceil(round(error / abs(value.value) * 100, 6))}%"


def share_of_peak(value: Value) -> str:
    """In whole percent, with a wide interval as its ends. No share can pass 100%."""
    if value.value is None:
        return "n/a"
    error = value.error or 0
    low, high = max(value.ends[0], 0), min(value.ends[1], LARGEST)
    high = min(high, 100) if value.value <= 100 else high
    if high < 1:
        return "under 1%" if high else "0%"
    if error < 1:
        return f"{value.value:.0f}%"
    return f"{math.floor(low)}-{math.ceil(high)}%" if low else f"under {math.ceil(high)}%"


def _percent(share: float) -> str:
    percent = 100 * share
    if 0 < percent < 0.01:
        return "0.01%"
    return f"{percent:.0f}%" if percent >= 10 else f"{percent:.2g}%"


def in_words(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
