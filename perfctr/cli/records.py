"""-o and -O for the commands whose answer is a list of records, and not a result."""

import argparse
import json
from typing import Any

from perfctr.cli.console import show
from perfctr.cli.outputs import check_other_output
from perfctr.cli.parsing import Parser
from perfctr.report import csv, files

SUFFIXES = (".json", ".csv", ".txt")


def add_record_options(parser: Parser) -> None:
    parser.add_destinations(".json, .csv or .txt")


def check_record_outputs(options: argparse.Namespace) -> None:
    for path in options.output:
        check_other_output(path, SUFFIXES)


def deliver_records(
    options: argparse.Namespace, records: list[dict[str, Any]], table: str, as_json: object = None
) -> None:
    """`as_json` is for a .json that is not simply the records."""
    as_csv = csv.of_rows([*map(list, records[:1]), *(list(r.values()) for r in records)])
    texts = {
        ".json": json.dumps(as_json or records, indent=1) + "\n",
        ".csv": as_csv,
        ".txt": table,
    }
    for path in options.output:
        files.write_whole(path, texts[path.suffix.lower()].encode())
    if options.csv or not options.output:
        show(as_csv if options.csv else table)
