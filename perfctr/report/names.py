"""Shortens names so that they still differ."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from perfctr.report.text import GAP, NAMESPACE, printable, shortened

BEFORE = 4  # characters that are kept before the first difference
LEAST_FUNCTION = 9  # characters that a template's name keeps, however long its arguments are
TYPES = {"bool", "char", "int", "long", "unsigned", "float", "double", "Half", "BFloat16"}


def _around(name: str, place: int, width: int) -> str:
    head = width // 3
    rest = name[max(place - BEFORE, head) :]
    text = name[:head] + GAP + rest
    return text if len(text) <= width else text[: width - len(GAP)] + GAP


def _deciding_words(templates: dict[str, list[str]]) -> dict[str, list[str]]:
    """Of each one's words, those at which it parts from others that were the same so far."""
    tree: dict[str, Any] = {}

    def choices(words: list[str]) -> Iterator[dict[str, Any]]:
        node = tree
        for word in words:
            node = node.setdefault(word, {})
            yield node

    paths = {name: list(choices(words)) for name, words in templates.items()}
    return {
        name: [word for word, node in zip(words[1:], paths[name], strict=False) if len(node) > 1]
        for name, words in templates.items()
    }


def _templates(names: list[str], width: int) -> dict[str, str]:
    """Each long one, with only the arguments that tell it from the others.

    PyTorch runs most operators as one template, and a word deep in its arguments says which.
    """
    words, found = {}, {}
    for name in names:
        function, _, arguments = NAMESPACE.sub("", name).partition("<")
        if function and arguments:
            words[name] = [function, *re.findall(r"\w+", arguments)]
    for name, deciding in _deciding_words(words).items():
        function, arguments = words[name][0], ", ".join(deciding) or GAP
        if len(arguments) > (room := width - 2 - min(len(function), LEAST_FUNCTION)):
            telling = [word for word in deciding if not word[0].isdigit() and word not in TYPES]
            arguments = shortened((telling or deciding or [GAP])[-1], room)
        if len(NAMESPACE.sub("", name)) > width:
            found[name] = f"{shortened(function, width - 2 - len(arguments))}<{arguments}>"
    return found


def told_apart(names: Sequence[str], width: int) -> list[str]:
    """Printable, and about `width` long at most.

    Names that would then look alike show the place where they begin to differ, or get a number.
    """
    distinct = list(dict.fromkeys(map(printable, names)))
    shown, alike = _templates(distinct, width), defaultdict(list)
    for name in (name for name in distinct if name not in shown):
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
