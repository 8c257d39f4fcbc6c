"""Has PyTorch name its operators through NVTX, and tells the library which module runs.

It uses nothing of perfctr's Python.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import ExitStack
    from typing import Any


def _replace(undo: ExitStack, owner: object, name: str, function: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, function)


def _name_operators(torch: Any, undo: ExitStack) -> None:
    """A thread can have one profiler, so this one makes way for any of the program's."""
    import contextlib
    import importlib
    import threading

    profiler, thread = torch.autograd.profiler, threading.get_ident()
    running: list[Any] = []
    switching = False

    def switch(on: bool) -> None:
        nonlocal switching
        if switching or on == bool(running) or threading.get_ident() != thread:
            return
        with contextlib.ExitStack() as meanwhile:
            # emit_nvtx would start CUDA, which the program may not want yet.
            _replace(meanwhile, torch.cuda, "synchronize", lambda: None)
            switching = True
            try:
                if on:
                    running.append(profiler.emit_nvtx().__enter__())
                else:
                    running.pop().__exit__(None, None, None)
            finally:
                switching = False

    def after_stopping(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            switch(False)
            return function(*args, **kwargs)

        return wrapper

    def then_starting(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            switch(True)
            return result

        return wrapper

    switch(True)
    undo.callback(switch, False)
    legacy = importlib.import_module("torch.autograd.profiler_legacy")
    for owner, name, wrap in (
        (profiler, "_prepare_profiler", after_stopping),
        (profiler, "_enable_profiler", after_stopping),
        (profiler, "_disable_profiler", then_starting),
        (legacy, "_enable_profiler_legacy", after_stopping),
        (legacy, "_disable_profiler_legacy", then_starting),
    ):
        _replace(undo, owner, name, wrap(getattr(owner, name)))


def _name_modules(torch: Any, undo: ExitStack, tell: Callable[[bytes], None]) -> None:
    """A module is named by its path from the outermost one that was seen to run it."""
    import contextlib
    import functools
    import threading
    import warnings
    import weakref

    names: dict[int, bytes] = {}
    own = threading.local()

    def name_all(module: Any, path: str, seen: set[int]) -> None:
        """It calls none of the module's methods, which the program may have replaced."""
        if id(module) not in names:
            weakref.finalize(module, names.pop, id(module), None)
        names[id(module)] = path.encode(errors="replace")
        seen.add(id(module))
        for name, inner in vars(module).get("_modules", {}).items():
            if inner is not None and id(inner) not in seen:
                name_all(inner, f"{path}.{name}", seen)

    def enter(module: Any, arguments: object) -> None:
        if torch.compiler.is_compiling():
            return
        if id(module) not in names:
            name_all(module, type(module).__name__, set())
        vars(own).setdefault("stack", []).append(names[id(module)])
        tell(own.stack[-1])

    def leave(module: object, arguments: object, output: object) -> None:
        if not torch.compiler.is_compiling() and (stack := vars(own).get("stack")):
            stack.pop()
            tell(stack[-1] if stack else b"")

    warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global hooks")
    hooks, export = torch.nn.modules.module, torch.export.export

    def hook() -> None:
        undo_hooks.enter_context(hooks.register_module_forward_pre_hook(enter))
        undo_hooks.enter_context(hooks.register_module_forward_hook(leave, always_call=True))

    @functools.wraps(export)
    def export_unhooked(*args: Any, **kwargs: Any) -> Any:
        """A strict export fails while there are global hooks."""
        undo_hooks.close()
        try:
            return export(*args, **kwargs)
        finally:
            hook()

    undo_hooks = undo.enter_context(contextlib.ExitStack())
    hook()
    _replace(undo, torch.export, "export", export_unhooked)


def follow(library: str) -> ExitStack:
    """Until the result is closed. PyTorch must have been imported."""
    import contextlib
    import ctypes

    torch = sys.modules["torch"]
    with contextlib.ExitStack() as undo:
        _name_operators(torch, undo)
        _name_modules(torch, undo, ctypes.PyDLL(library).perfctr_recording_module)
        return undo.pop_all()


def follow_or_warn(library: str) -> None:
    """The program must go on, whatever a release of PyTorch makes of this."""
    import atexit

    try:
        atexit.register(follow(library).close)
    except Exception as error:
        print(f"perfctr: --ops cannot follow this PyTorch: {error}", file=sys.stderr)
