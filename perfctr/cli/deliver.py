"""Hands a result over as -o, -O and --stats ask."""

import argparse

from perfctr.cli.console import say, show
from perfctr.report import files
from perfctr.result import Result


def deliver(result: Result, options: argparse.Namespace) -> None:
    """With -o, stdout is left to the program, unless -O asks for it."""
    outputs, as_csv = options.output, options.csv
    if options.stats and not result.statistics:
        from perfctr.ranks.statistics import statistics

        result.statistics = statistics(result.regions, result.groups)
    for path in outputs:
        files.write(result, path)
    if as_csv or not outputs:
        show(files.render(result, ".csv" if as_csv else ".txt"))
    for warning in result.warnings:
        say(warning)
