"""A call into one of NVIDIA's libraries that went wrong."""

import json
from dataclasses import astuple, dataclass

from _perfctr import records

CUPTI_ERRORS = {
    1: "an invalid parameter",
    3: "an invalid context",
    7: "an invalid operation",
    8: "out of memory",
    9: "a hardware error",
    11: "this CUPTI lacks the function",
    12: "a limit was reached",
    14: "not compatible with this driver",
    15: "CUPTI could not initialise",
    17: "an invalid counter name",
    26: "the counters are in use",
    27: "not supported",
    33: "not supported on a virtual GPU",
    35: "permission denied",
    36: "another profiling interface is in use",
    38: "another profiling interface is in use",
    39: "another tool uses CUPTI",
    40: "permission denied on a virtual GPU",
    41: "not supported under confidential computing",
    42: "not supported on a mining card",
    43: "not supported on this MIG instance",
    44: "not supported under SLI",
    45: "not supported under WSL",
    46: "an unknown chip",
}
DRIVER_ERRORS = {
    2: "out of memory",
    3: "the driver could not initialise",
    4: "the driver was shutting down",
    34: "the driver library is a stub",
    35: "the driver is too old",
    46: "the GPU is busy or unavailable",
    100: "no GPU is visible",
    101: "an invalid GPU",
    221: "the driver's PTX compiler is missing",
    600: "the GPU never finished its work",
    700: "a kernel accessed an illegal address",
    709: "the context was destroyed",
    710: "a kernel's assertion failed",
    719: "a kernel failed",
    802: "the system is not ready; is the fabric manager running?",
    803: "the driver library and the kernel module differ in version",
    804: "the forward-compatibility driver does not support this GPU",
    900: "a stream capture was under way",
}
UVM_TOOLS = "/dev/nvidia-uvm-tools"  # which counts page faults
# The library's own codes. No call has returned them.
OWN_FAILURES = {
    records.CUPTI_FINALIZED: "CUPTI had stopped itself after a fatal error",
    records.TRACE_CAN_DEADLOCK: (
        "the program's CUPTI is 13.0.48, whose kernel trace can hang or crash it. "
        "`pip install nvidia-cuda-cupti==13.0.85` mends that, also beside PyTorch 2.9"
    ),
    records.NO_UVM_TOOLS: (
        f"{UVM_TOOLS} cannot be opened. A container must be given it, and WSL has none"
    ),
    records.UVM_REFUSED: "the driver's nvidia-uvm module refused to count them",
    records.GRAPH_IDS_REPEAT: (
        "this CUPTI confuses the launches of graphs once a process has been traced before. "
        "Measure once in each process, or install nvidia-cuda-cupti 13.1.115 or later"
    ),
}
FINALIZED = "cuptiFinalize"  # in place of a call, where CUPTI has stopped itself
# In place of a call, where the sampler would give wrong values.
OLD_SAMPLER, WSL_SAMPLER = "release 12.6", "WSL"
NOT_IMPLEMENTED = 11
SAMPLER_PROCESS = "the sampler's process"  # in place of a call, where that process has died
SAMPLER_CLOCK = "impossible timestamps"  # in place of a call, where samples have such times


@dataclass
class VendorError(Exception):
    """`code` 0 means that `call` is a missing symbol or library, or a crash (see `detail`)."""

    call: str
    code: int = 0
    detail: str = ""

    def __reduce__(self) -> tuple[type, tuple[str, int, str]]:
        return VendorError, (self.call, self.code, self.detail)

    def as_json(self) -> str:
        return json.dumps(astuple(self))

    @staticmethod
    def from_json(text: str) -> "VendorError":
        return VendorError(*json.loads(text))

    @property
    def from_driver(self) -> bool:
        return self.call.startswith("cu") and not self.call.startswith("cupti")

    @property
    def busy(self) -> bool:
        """Another process has the counters."""
        return self.code == 26 and not self.from_driver

    @property
    def finalized(self) -> bool:
        return self.call == FINALIZED or self.code == records.CUPTI_FINALIZED

    @property
    def overflow(self) -> bool:
        """Of the PM sampler's hardware buffer."""
        return (self.call, self.code) == ("cuptiPmSamplingDecodeData", 8)

    def __str__(self) -> str:
        if not self.code:
            return f"{self.call}: {self.detail or 'not found'}"
        if self.code in OWN_FAILURES:
            return OWN_FAILURES[self.code]
        meanings = DRIVER_ERRORS if self.from_driver else CUPTI_ERRORS
        meaning = meanings.get(self.code, "an internal error of NVIDIA's library")
        if self.call == FINALIZED:
            return f"CUPTI stopped itself after a fatal error: {meaning} (code {self.code})"
        return f"{meaning} ({self.call} returned {self.code})"
