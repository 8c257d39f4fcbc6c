"""Calls into CUPTI and NVPW. Each takes one struct, which the build reads from the headers."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

from _perfctr.vendor import PARAMS

from perfctr.nvidia.failure import NOT_IMPLEMENTED, VendorError

PADDING = 1024  # later releases write past the size that the caller states


def _type(name: str) -> Any:
    return ctypes.POINTER(_type(name[1:])) if name[0] == "*" else getattr(ctypes, name)


@cache
def _struct(function: str) -> Any:
    fields = [(name, _type(kind)) for name, kind in PARAMS[function]]
    fields.append(("padding", ctypes.c_char * PADDING))
    return type(function, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})


class Call:
    """The struct is stated to end before the field `until`, which an older release may lack."""

    def __init__(
        self, library: ctypes.CDLL, function: str, until: str = "padding", **fields: Any
    ) -> None:
        if not hasattr(library, function):
            raise VendorError(function, NOT_IMPLEMENTED)
        struct = _struct(function)
        self.params = struct(structSize=getattr(struct, until).offset, **fields)
        self._name, self._function = function, getattr(library, function)
        self._pointer = ctypes.byref(self.params)

    def __call__(self) -> Any:
        """Returns the filled struct."""
        if code := self._function(self._pointer):
            raise VendorError(self._name, code)
        return self.params


def call(library: ctypes.CDLL, function: str, **fields: Any) -> Any:
    return Call(library, function, **fields)()


def texts(strings: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(strings))(*(string.encode() for string in strings))
