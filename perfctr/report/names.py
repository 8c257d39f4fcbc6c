"""Shortens names so that they still differ."""

from collections import defaultdict
from collections.abc import Sequence

from perfctr.report.text import GAP, printable, shortened

BEFORE = 4  # characters that are kept before the first difference


def _around(name: str, place: int, width: int) -> str:
    head = width // 3
    rest = name[max(place - BEFORE, head) :]
    text = name[:head] + GAP + rest
    return text if len(text) <= width else text[: width - len(GAP)] + GAP


def told_apart(names: Sequence[str], width: int) -> list[str]:
    """Printable, and about `width` long at most.

    Names that would then look alike show the place where they begin to differ, or get a number.
    """
    shown, alike = {}, defaultdict(list)
    for name in map(printable, dict.fromkeys(names)):
        shown[name] = shortened(name, width)
        alike[shown[name]].append(name)
    for own in (own for own in alike.values() if len(own) > 1):
        columns = enumerate(zip(*own, strict=False))
        place = next((at for at, letters in columns if len({*letters}) > 1), min(map(len, own)))
        shown |= {name: _around(name, place, width) for name in own if len(name) > width}
    seen: dict[str, int] = defaultdict(int)
    for name in sorted(shown, key=len):
        seen[shown[name]] += 1
        shown[name] += f" ({seen[shown[name]]})" * (seen[shown[name]] > 1)
    return [shown[printable(name)] for name in names]
