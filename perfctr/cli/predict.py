"""perfctr predict RESULT --on GPU"""

import argparse
from pathlib import Path

from perfctr.cli.console import say
from perfctr.cli.inputs import open_result
from perfctr.cli.parsing import Parser
from perfctr.cli.records import add_record_options, check_record_outputs, deliver_records
from perfctr.insight.roofline.predict import predict, require_roofline, source_profile
from perfctr.insight.roofline.profile import SHIPPED, find_profile
from perfctr.report import predictions


def parser() -> Parser:
    made = Parser(
        prog="perfctr predict", description="Predict each region's GPU time on another GPU."
    )
    names = ", ".join(sorted(path.stem for path in SHIPPED.iterdir()))
    made.add_argument("result", type=Path, metavar="RESULT", help="a .json result of ROOFLINE")
    made.add_argument(
        "--on", required=True, metavar="GPU", help=f"a profile from `perfctr calibrate`, or {names}"
    )
    made.add_argument(
        "--from",
        dest="source",
        metavar="GPU",
        help="the GPU that it ran on (default: the shipped profile of that name)",
    )
    add_record_options(made)
    return made


def main(options: argparse.Namespace) -> int:
    check_record_outputs(options)
    result, target = open_result(options.result), find_profile(options.on)
    require_roofline(result)
    source = find_profile(options.source) if options.source else source_profile(result)
    found = predict(result, target, source)
    deliver_records(options, predictions.records(found), predictions.render(found, source, target))
    if result.partial:
        say(f"{options.result} is partial, so these times are of a part of the run.")
    return 0
