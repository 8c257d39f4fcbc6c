"""The few driver calls that the launcher's child processes make."""

import ctypes
from dataclasses import dataclass

from perfctr.nvidia.failure import VendorError

CAPABILITY_MAJOR, CAPABILITY_MINOR, MPS_ENABLED = 75, 76, 133
MULTIPROCESSORS, L2_SIZE, THREADS_PER_MULTIPROCESSOR = 16, 38, 39
COMPUTE_MODE = 20  # 0 if any number of processes may have a context


@dataclass
class Gpu:
    index: int
    name: str
    uuid: str
    capability: tuple[int, int]
    mps: bool
    chip: str | None = None


def uuid_text(raw: bytes) -> str:
    parts = (raw[:4], raw[4:6], raw[6:8], raw[8:10], raw[10:])
    return "-".join(["GPU", *(part.hex() for part in parts)])


class Driver:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.call("cuInit", 0)

    def call(self, name: str, *arguments: object) -> None:
        if not hasattr(self.library, name):
            raise VendorError(name)
        if code := getattr(self.library, name)(*arguments):
            raise VendorError(name, code)

    def attribute(self, attribute: int, index: int) -> int:
        value = ctypes.c_int(0)
        self.library.cuDeviceGetAttribute(ctypes.byref(value), attribute, index)
        return value.value

    def make_a_brief_context(self, index: int) -> None:
        """Unless that could keep a program from making its own."""
        if not self.attribute(COMPUTE_MODE, index):
            self.call("cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), index)
            self.call("cuDevicePrimaryCtxRelease_v2", index)

    def gpu(self, index: int) -> Gpu:
        name, raw = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self.call("cuDeviceGetName", name, len(name), index)
        self.call("cuDeviceGetUuid_v2", raw, index)
        capability = (
            self.attribute(CAPABILITY_MAJOR, index),
            self.attribute(CAPABILITY_MINOR, index),
        )
        mps = bool(self.attribute(MPS_ENABLED, index))
        return Gpu(index, name.value.decode(errors="replace"), uuid_text(raw.raw), capability, mps)

    def gpus(self) -> list[Gpu]:
        count = ctypes.c_int(0)
        self.call("cuDeviceGetCount", ctypes.byref(count))
        if not count.value:
            raise VendorError("cuDeviceGetCount", 100)
        return [self.gpu(index) for index in range(count.value)]
