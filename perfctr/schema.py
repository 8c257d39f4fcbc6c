"""Turns dataclasses into JSON's types and back, by their annotations."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

Reader = Callable[[Any], Any]
OPTIONAL = {"optional": True}  # a field's metadata: it is left out while it is unset


@cache
def _keys(kind: type) -> list[tuple[str, bool]]:
    return [(spec.name, spec.metadata.get("optional", False)) for spec in fields(kind)]


def plain(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(plain, item))
    if isinstance(item, dict):
        return {key: plain(each) for key, each in item.items()}
    if not hasattr(item, "__dataclass_fields__"):
        return item
    data, own = {}, vars(item)
    for key, optional in _keys(type(item)):  # type: ignore[arg-type]
        each = own[key]
        if type(each) in (int, float):
            data[key] = each
        elif each or not optional:
            data[key] = each if type(each) is str else plain(each)
    return data


def _checked(*types: type) -> Reader:
    def read(item: Any) -> Any:
        if type(item) not in types or (type(item) is float and not math.isfinite(item)):
            raise TypeError(f"cannot be {item!r:.40}")
        return item

    return read


def _dataclass_reader(kind: type) -> Reader:
    """Unknown keys are skipped, so that a later release can add some within one format.

    A class with rules of its own has a `check` method.
    """
    readers = {key: reader(hint) for key, hint in get_type_hints(kind).items()}

    def read(data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError(f"expected an object, found {data!r:.40}")
        known = {}
        for key, item in data.items():
            try:
                if key in readers:
                    known[key] = readers[key](item)
            except TypeError as error:
                raise ValueError(f"'{key}' {error}") from None
        try:
            made = kind(**known)
        except TypeError as error:
            raise ValueError(str(error)) from None
        if hasattr(made, "check"):
            made.check()
        return made

    return read


@cache
def reader(hint: Any) -> Reader:
    """A function that makes one from JSON's types, and raises ValueError if it cannot."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        inner = reader(arguments[0])
        return lambda item: None if item is None else inner(item)
    if origin in (list, dict):
        check, each = _checked(origin), reader(arguments[-1])
        if origin is list:
            return lambda items: list(map(each, check(items)))
        return lambda items: {key: each(item) for key, item in check(items).items()}
    if isinstance(hint, type) and is_dataclass(hint):
        return _dataclass_reader(hint)
    return _checked(int, float) if hint is float else _checked(str if origin is Literal else hint)
