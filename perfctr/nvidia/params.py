"""Calls in the style of CUPTI and NVPW: one struct, which begins with its size and a null."""

import ctypes
from collections.abc import Sequence
from typing import Any

from perfctr.nvidia.failure import NOT_IMPLEMENTED, VendorError

PADDING = 1024  # later releases write past the size that the caller states


class Call:
    """Each field is a ctypes value, or a ctypes type for an output. Making one takes 40 us."""

    def __init__(self, library: ctypes.CDLL, function: str, **fields: Any) -> None:
        if not hasattr(library, function):
            raise VendorError(function, NOT_IMPLEMENTED)
        layout: list[tuple[str, Any]] = [("size_", ctypes.c_size_t), ("private_", ctypes.c_void_p)]
        layout += [(k, v if isinstance(v, type) else type(v)) for k, v in fields.items()]
        layout += [("padding_", ctypes.c_char * PADDING)]
        kind: Any = type("Params", (ctypes.Structure,), {"_fields_": layout})
        inputs = {name: value for name, value in fields.items() if not isinstance(value, type)}
        self.params = kind(size_=kind.padding_.offset, **inputs)
        self._name, self._function = function, getattr(library, function)
        self._pointer = ctypes.byref(self.params)

    def __call__(self) -> Any:
        """Returns the filled struct."""
        if code := self._function(self._pointer):
            raise VendorError(self._name, code)
        return self.params


def call(library: ctypes.CDLL, function: str, **fields: Any) -> Any:
    return Call(library, function, **fields)()


def text(string: str) -> ctypes.c_char_p:
    return ctypes.c_char_p(string.encode())


def texts(strings: Sequence[str]) -> Any:
    array = (ctypes.c_char_p * len(strings))(*(string.encode() for string in strings))
    return ctypes.cast(array, ctypes.POINTER(ctypes.c_char_p))


def address(buffer: "ctypes.Array[Any]") -> ctypes.c_void_p:
    return ctypes.c_void_p(ctypes.addressof(buffer))
