"""The options that only LIKWID's users need."""

import argparse
from typing import Any

OUT_OF_SCOPE = {
    "-c": "CPUs",
    "-C": "CPUs",
    "-s": "CPUs",
    "-M": "CPUs",
    "-I": "AMD GPUs",
    "-R": "AMD GPUs",
}


class _OutOfScope(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *arguments: Any, **more: Any) -> None:
        flag = self.option_strings[0]
        parser.error(
            f"{flag} is LIKWID's option for {OUT_OF_SCOPE[flag]}, which are out of scope: "
            "perfctr measures NVIDIA GPUs. Leave it out, or use likwid-perfctr for it"
        )


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for LIKWID's users").add_argument
    add("-W", "--cudagroup", dest="group", action="append", help="the same as -g")
    add("-f", "--force", action="store_true", help="has no effect, as on LIKWID's GPUs")
    add("-T", metavar="TIME", help="has no effect: groups are measured together, not in turns")
    add(
        "-V",
        "--verbose",
        type=int,
        choices=range(4),
        default=0,
        metavar="0..3",
        help="from 1, name the libraries in use; from 2, each pass's counters",
    )
    for flag in OUT_OF_SCOPE:
        add(flag, action=_OutOfScope, nargs="?", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
