"""Chooses the command, and turns errors into messages and exit statuses."""

import contextlib
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from perfctr.cli.console import say
from perfctr.cli.options import SUBCOMMANDS, parse_options
from perfctr.launch import workers
from perfctr.model.errors import PerfctrError


def _dispatch(arguments: list[str]) -> int:
    """Each command's module is imported only when it is needed, to keep start-up short."""
    if "_ARGCOMPLETE" in os.environ:
        import_module("perfctr.cli.completion").complete()
    workers.leave()
    if arguments and arguments[0] in SUBCOMMANDS:
        command = import_module(f"perfctr.cli.{arguments[0]}")
        return int(command.main(command.parser().parse_intermixed_args(arguments[1:])))
    options = parse_options(arguments)
    name = {None: "measure", "check": "permissions"}.get(options.action, "listings")
    if options.timeline or options.stethoscope:
        name = "timeline"
    return int(import_module(f"perfctr.cli.{name}").main(options))


class _Terminated(BaseException):
    """SIGTERM, at a time when there is no program to pass it on to."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


def main() -> int:
    try:
        return _dispatch(sys.argv[1:])
    except PerfctrError as error:
        say(str(error))
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except _Terminated:
        return 128 + signal.SIGTERM
    except MemoryError:
        say("perfctr ran out of memory. Run it where there is more, or raise `ulimit -v`.")
        return 1


def _fill_closed_streams() -> None:
    """Or the next file to be opened would get their output. The program still finds them closed."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115


def run() -> NoReturn:
    """Exits without tearing down NumPy and NVIDIA's libraries, which takes some 40 ms."""
    _fill_closed_streams()
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:  # or the program inherits its ignoring
        signal.signal(signal.SIGTERM, _terminate)
    status = main()
    if "matplotlib" in sys.modules:  # with a read-only home, it has a temporary folder to remove
        sys.exit(status)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)
