"""Python runs this as it starts. It has PyTorch's operators followed once that is imported."""

import contextlib
import importlib.util
import os
import sys


class _OnImport:
    def __init__(self, library: str) -> None:
        self.library, self.searching = library, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_follow(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                sys.modules["_perfctr_operators"].follow_or_warn(self.library)

            vars(spec.loader)["exec_module"] = execute_and_follow
        return spec


def _run_hidden_one() -> None:
    """This module hides any other of its name."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop(__name__)
    try:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    if _library := os.environ.get("PERFCTR_LIBRARY"):
        importlib.import_module("_perfctr_operators")
        sys.meta_path.insert(0, _OnImport(_library))  # type: ignore[arg-type]
    _run_hidden_one()
