"""NVML: power, the state of the cards, and facts about them."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import pynvml

from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import Search

T = TypeVar("T")
INSTANT_POWER = 186
POWER_LIMIT = 0x04  # among the reasons why a clock is held down
BEFORE_AMPERE = range(2, 7)
CLOCKS = {"sm_clock": 1, "memory_clock": 2}


def optional(function: Callable[..., T], *arguments: Any) -> T | None:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def get_temperature(handle: Any) -> int:
    """The older call is deprecated, and the only one in drivers before 565."""
    try:
        return int(pynvml.nvmlDeviceGetTemperatureV(handle, pynvml.NVML_TEMPERATURE_GPU))
    except pynvml.NVMLError_FunctionNotFound:
        return int(pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU))


@dataclass
class Faults:
    """A card's Xid errors."""

    events: Any

    def have_come(self) -> bool:
        """Since this was last asked."""
        found = False
        while optional(pynvml.nvmlEventSetWait_v2, self.events, 0) is not None:
            found = True
        return found


@dataclass
class Card:
    handle: Any
    uuid: str
    error: str | None = None  # the last that `ask` met

    def ask(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """Like `optional`, but a failure is remembered unless the card just lacks the feature."""
        try:
            return function(*arguments)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
                self.error = f"{function.__name__}: {error}"
            return None

    def power_samples(self, after_us: int) -> list[tuple[int, float]]:
        """Unix microseconds and watts. NVML keeps about the last 2.4 s."""
        try:
            _, samples = pynvml.nvmlDeviceGetSamples(
                self.handle, pynvml.NVML_TOTAL_POWER_SAMPLES, after_us
            )
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_NOT_FOUND:  # nothing new yet
                return []
            raise VendorError("nvmlDeviceGetSamples", detail=str(error)) from error
        found = ((int(s.timeStamp), s.sampleValue.uiVal / 1000) for s in samples)
        return sorted(sample for sample in found if sample[0] > after_us)

    def energy_counter(self) -> float | None:
        millijoules = optional(pynvml.nvmlDeviceGetTotalEnergyConsumption, self.handle)
        return None if millijoules is None else float(millijoules / 1000)

    def instant_power(self) -> float | None:
        """Before Ampere, NVML's plain reading is the instant one. Since then it is a 1 s mean."""
        fields = optional(pynvml.nvmlDeviceGetFieldValues, self.handle, [INSTANT_POWER])
        if fields and not fields[0].nvmlReturn:
            return float(fields[0].value.uiVal / 1000)
        if optional(pynvml.nvmlDeviceGetArchitecture, self.handle) not in BEFORE_AMPERE:
            return None
        milliwatts = optional(pynvml.nvmlDeviceGetPowerUsage, self.handle)
        return None if milliwatts is None else float(milliwatts / 1000)

    def best_power_sensor(self) -> str:
        try:
            if self.power_samples(0):
                return "samples"
            failure = VendorError("nvmlDeviceGetSamples", detail="there are none")
        except VendorError as refused:
            failure = refused
        if self.energy_counter() is not None:
            return "counter"
        if self.instant_power() is not None:
            return "instant"
        raise failure

    def state(self, with_processes: bool) -> dict[str, float]:
        """As much as the card offers, in base units."""
        handle = self.handle
        found: dict[str, Any] = {
            "temperature": self.ask(get_temperature, handle),
            "reasons": self.ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, handle),
        }
        for name, clock in CLOCKS.items():
            megahertz = self.ask(pynvml.nvmlDeviceGetClockInfo, handle, clock)
            found[name] = megahertz and megahertz * 10**6
        if rates := self.ask(pynvml.nvmlDeviceGetUtilizationRates, handle):
            found["busy"] = rates.gpu
        if with_processes:
            found["processes"] = self.processes()
        return {name: number for name, number in found.items() if number is not None}

    def is_at_power_limit(self) -> bool:
        reasons = optional(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self.handle)
        return bool((reasons or 0) & POWER_LIMIT)

    def processes(self) -> int | None:
        """How many have a context on the card, for computing or for graphics."""
        computing = self.ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle)
        if computing is None:
            return None
        drawing = self.ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, self.handle) or []
        pids = {process.pid for process in computing}
        return len(computing) + sum(process.pid not in pids for process in drawing)

    def watch_faults(self) -> Faults | None:
        try:
            events = pynvml.nvmlEventSetCreate()
            pynvml.nvmlDeviceRegisterEvents(
                self.handle, pynvml.nvmlEventTypeXidCriticalError, events
            )
        except pynvml.NVMLError:
            return None
        return Faults(events)

    def power_limit(self) -> float | None:
        milliwatts = optional(pynvml.nvmlDeviceGetEnforcedPowerLimit, self.handle)
        return None if milliwatts is None else float(milliwatts / 1000)

    def memory(self) -> int | None:
        info = optional(pynvml.nvmlDeviceGetMemoryInfo, self.handle)
        return None if info is None else int(info.total)

    def used_memory(self) -> int | None:
        """As nvidia-smi shows it, without what the driver sets aside for itself."""
        info = optional(pynvml.nvmlDeviceGetMemoryInfo, self.handle, pynvml.nvmlMemory_v2)
        return None if info is None else int(info.used)

    def mig_enabled(self) -> bool:
        mode = optional(pynvml.nvmlDeviceGetMigMode, self.handle)
        return bool(mode and mode[0])

    def mig_uuids(self) -> list[str]:
        """Its instances' UUIDs, spelt as CUDA's are here."""
        count = optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, self.handle) or 0
        uuids = []
        for index in range(count if self.mig_enabled() else 0):
            with contextlib.suppress(pynvml.NVMLError):
                instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(self.handle, index)
                uuids.append(pynvml.nvmlDeviceGetUUID(instance).replace("MIG-", "GPU-"))
        return uuids


def open_cards(nvml: Search) -> list[Card]:
    """Cards that this process may not use, as under a scheduler's cgroup, are left out."""
    if not nvml.path:
        raise VendorError("libnvidia-ml.so.1")
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise VendorError("nvmlInit", detail=str(error)) from error
    cards = []
    for index in range(count):
        with contextlib.suppress(pynvml.NVMLError):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            cards.append(Card(handle, pynvml.nvmlDeviceGetUUID(handle)))
    if not cards:
        raise VendorError("nvmlDeviceGetCount", detail="no GPU is visible")
    return cards


def driver_version() -> str | None:
    return optional(pynvml.nvmlSystemGetDriverVersion)
