"""CUPTI's host API: chips, counter names and pass counts."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.params import address, call, text, texts

SIBLINGS = ("libnvperf_host.so", "libnvperf_target.so")
FEATURES = ("architecture", "sli", "vgpu", "confidential_computing", "mining", "wsl")
UNSUPPORTED, DISABLED = 1, 2
RANGES, SAMPLING = 0, 1  # each profiler has its own counters and passes
# For counters, ratios and throughputs. CUPTI 12 describes only a name that has a suffix.
SUFFIXES = (".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed")


class Cupti:
    def __init__(self, path: str) -> None:
        # CUPTI opens its siblings by bare name, and would take another version's.
        for sibling in SIBLINGS:
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(Path(path).with_name(sibling)))
        try:
            self.library = ctypes.CDLL(path)
        except OSError as error:
            raise VendorError("libcupti", detail=str(error)) from error

    def version(self) -> str:
        """Needs a driver: some releases crash without one."""
        number = ctypes.c_uint32(0)
        self.library.cuptiGetVersion(ctypes.byref(number))
        if number.value >= 130000:
            return f"{number.value // 10000}.{number.value // 100 % 100}"
        return {24: "12.6", 26: "12.8", 27: "12.9", 28: "12.9"}.get(number.value, "12")

    def chip_of(self, index: int) -> str:
        call(self.library, "cuptiProfilerInitialize")
        found = call(self.library, "cuptiDeviceGetChipName", index=c_size_t(index), name=c_char_p)
        return str(found.name.decode())

    def obstacles(self, index: int) -> list[str]:
        """The features of a GPU or its set-up that rule out counting. Privileges are not one."""
        levels = dict.fromkeys(("overall", *FEATURES, "api"), c_int)
        found = call(self.library, "cuptiProfilerDeviceSupported", device=c_int(index), **levels)
        return [name for name in FEATURES if getattr(found, name) in (UNSUPPORTED, DISABLED)]

    def chips(self) -> list[str]:
        found = call(
            self.library,
            "cuptiProfilerHostGetSupportedChips",
            count=c_size_t,
            names=POINTER(c_char_p),
        )
        return [name.decode() for name in found.names[: found.count]]

    @contextlib.contextmanager
    def host(self, chip: str, kind: int = RANGES) -> Iterator[c_void_p]:
        created = call(
            self.library,
            "cuptiProfilerHostInitialize",
            kind=c_int(kind),
            chip=text(chip),
            availability=c_void_p,
            host=c_void_p,
        )
        try:
            yield c_void_p(created.host)
        finally:
            call(self.library, "cuptiProfilerHostDeinitialize", host=c_void_p(created.host))

    def _base_names(self, host: c_void_p) -> Iterator[tuple[str, str]]:
        """Each with a suffix that it can take."""
        for kind, suffix in enumerate(SUFFIXES):
            found = call(
                self.library,
                "cuptiProfilerHostGetBaseMetrics",
                host=host,
                kind=c_int(kind),
                names=POINTER(c_char_p),
                count=c_size_t,
            )
            yield from [(name.decode(), suffix) for name in found.names[: found.count]]

    def names(self, chip: str) -> set[str]:
        """Base names, which lack a suffix such as .sum."""
        with self.host(chip) as host:
            return {name for name, _ in self._base_names(host)}

    def counters(self, chip: str) -> dict[str, str]:
        """Base names with their descriptions."""
        with self.host(chip) as host:
            names = self._base_names(host)
            return {name: self._description(host, name + suffix) for name, suffix in names}

    def _description(self, host: c_void_p, name: str) -> str:
        found = call(
            self.library,
            "cuptiProfilerHostGetMetricProperties",
            host=host,
            name=text(name),
            description=c_char_p,
            hardware_unit=c_char_p,
            dimension=c_char_p,
            kind=c_int,
        )
        return (found.description or b"").decode(errors="replace")

    def configure(self, host: c_void_p, *batches: Sequence[str]) -> "ctypes.Array[Any]":
        """Batches never share a pass. Raises VendorError for an unknown name or a bad mixture."""
        for counters in batches:
            added = {"names": texts(counters), "count": c_size_t(len(counters))}
            call(self.library, "cuptiProfilerHostConfigAddMetrics", host=host, **added)
        sized = call(self.library, "cuptiProfilerHostGetConfigImageSize", host=host, size=c_size_t)
        config = ctypes.create_string_buffer(sized.size)
        image = {"size": c_size_t(sized.size), "image": address(config)}
        call(self.library, "cuptiProfilerHostGetConfigImage", host=host, **image)
        return config

    def passes(self, chip: str, *batches: Sequence[str], kind: int = RANGES) -> int:
        """0 if CUPTI refuses the counters. Raises VendorError if it refuses the chip."""
        with self.host(chip, kind) as host:
            try:
                config = self.configure(host, *batches)
                image = {"size": c_size_t(len(config)), "image": address(config)}
                name = "cuptiProfilerHostGetNumOfPasses"
                return max(1, int(call(self.library, name, **image, passes=c_size_t).passes))
            except VendorError:
                return 0
