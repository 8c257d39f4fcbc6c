"""Flops, bytes and joules for marked regions of programs on NVIDIA GPUs."""

from perfctr import marker

__version__ = "0.1.0"
__all__ = [
    "PerfctrError",
    "Region",
    "Result",
    "Value",
    "compare",
    "load",
    "marker",
    "measure",
    "merge",
    "predict",
]

TYPE_CHECKING = False  # a measured program imports this module, so not even `typing` is loaded
if TYPE_CHECKING:
    from perfctr.insight.comparison.changes import compare
    from perfctr.insight.merge import merge
    from perfctr.insight.roofline.predict import predict
    from perfctr.launch.inprocess import measure
    from perfctr.model.errors import PerfctrError
    from perfctr.model.result import Region, Result, load
    from perfctr.model.value import Value

_HOMES = {
    "PerfctrError": "model.errors",
    "Region": "model.result",
    "Result": "model.result",
    "Value": "model.value",
    "compare": "insight.comparison.changes",
    "load": "model.result",
    "measure": "launch.inprocess",
    "merge": "insight.merge",
    "predict": "insight.roofline.predict",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'perfctr' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"perfctr.{_HOMES[name]}"), name)
