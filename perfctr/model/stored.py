"""Dataclasses as JSON, without their unset fields.

msgspec is several times faster than Python's json. But only that takes the escapes that stand for
a file name which is not UTF-8, and says well what is wrong with a file.
"""

import json
from collections.abc import Sequence
from dataclasses import fields
from functools import cache, partial
from typing import Any

import msgspec

from perfctr.model.value import OPTIONAL

_dumps = partial(json.dumps, allow_nan=False, check_circular=False)


@cache
def _required(kind: type) -> set[str]:
    return {spec.name for spec in fields(kind) if spec.metadata != OPTIONAL}


def plain(item: Any) -> dict[str, Any]:
    """One dataclass's fields as they are stored. The number 0 is never unset."""
    required = _required(item.__class__)
    return {
        key: each
        for key, each in vars(item).items()
        if each or key in required or type(each) in (int, float)
    }


def _line(entry: Any) -> str:
    data = plain(entry)
    for key in data.keys() & {"metrics", "events"}:
        data[key] = dict(zip(data[key], map(plain, data[key].values()), strict=True))
    try:
        return msgspec.json.encode(data).decode()
    except (UnicodeEncodeError, TypeError):  # the second for NumPy's numbers
        return _dumps(data, default=plain)


def encode(data: dict[str, Any], long_lists: Sequence[str]) -> str:
    """Each entry of a long list gets one line: laying out thousands would take seconds."""
    short = {key: item for key, item in data.items() if key not in long_lists}
    parts = [_dumps(short, default=plain, indent=1).removesuffix("\n}")]
    for key in filter(data.__contains__, long_lists):
        parts += f',\n "{key}": [\n  ', ",\n  ".join(map(_line, data[key])), "\n ]"
    return "".join([*parts, "\n}\n"])


def decode(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return json.loads(text)
