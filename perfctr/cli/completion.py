"""Answers the shell that `perfctr config --completion` has set up. argcomplete then exits."""

import argparse
import os
from collections.abc import Callable, Iterable
from importlib import import_module

from argcomplete.completers import FilesCompleter
from argcomplete.finders import CompletionFinder

from perfctr.cli.options import SUBCOMMANDS, main_parser
from perfctr.cli.parsing import Parser
from perfctr.groups.library import group_files
from perfctr.insight.roofline.profile import SHIPPED


def _or_files(words: Callable[[str], Iterable[str]]) -> Callable[..., list[str]]:
    def complete(prefix: str, **_: object) -> list[str]:
        found = [word for word in words(prefix) if word.startswith(prefix)]
        return found or list(FilesCompleter()(prefix))

    return complete


def _groups(prefix: str) -> Iterable[str]:
    earlier, comma, _ = prefix.rpartition(",")
    return (earlier + comma + name for name in group_files())


def _profiles(prefix: str) -> Iterable[str]:
    return (path.stem for path in SHIPPED.iterdir())


def complete() -> None:
    words = os.environ.get("COMP_LINE", "")[: int(os.environ.get("COMP_POINT", 0))].split(" ")
    words = [*filter(None, words[1:-1]), words[-1]]
    parser: argparse.ArgumentParser = main_parser()
    if len(words) > 1 and words[0] in SUBCOMMANDS:
        parser = import_module(f"perfctr.cli.{words[0]}").parser()
        outer = Parser(add_help=False)
        outer.add_subparsers().add_parser(words[0], parents=[parser], add_help=False)
    else:
        outer = None
    commands = SUBCOMMANDS if len(words) == 1 else ()
    sources = {
        "group": _groups,
        "on": _profiles,
        "source": _profiles,
        "command": lambda _: commands,
    }
    for action in parser._actions:
        if action.dest in sources:
            vars(action)["completer"] = _or_files(sources[action.dest])
    CompletionFinder()(outer or parser, always_complete_options=False)
