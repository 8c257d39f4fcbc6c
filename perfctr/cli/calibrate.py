"""perfctr calibrate -o gpu.json, and perfctr calibrate --network -o network.yaml"""

import argparse
import os
from pathlib import Path

from perfctr.calibration.benchmarks import calibrate
from perfctr.cli.console import say, show
from perfctr.cli.outputs import check_other_output
from perfctr.cli.parsing import Parser, ordinals
from perfctr.diagnose.explain import explain
from perfctr.model.errors import CannotMeasure, UsageError
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.isolated import isolated
from perfctr.nvidia.libraries import find_libraries, with_ptx_compiler
from perfctr.report import files, profiles
from perfctr.selfcheck.check import survey_safely


def parser() -> Parser:
    made = Parser(
        prog="perfctr calibrate",
        description="Measure a GPU's bandwidths and rates, for `perfctr predict`.",
    )
    made.add_argument(
        "-G", "--gpu", type=ordinals, default=[0], help="its CUDA ordinal (default 0)"
    )
    made.add_argument(
        "--network", action="store_true", help="measure the network instead, under mpirun"
    )
    made.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="also write a .json profile, or a .yaml network file",
    )
    return made


def _network(output: Path | None) -> int:
    from perfctr.calibration.network import calibrate_network

    if output:
        check_other_output(output, (".yaml", ".yml"))
    if network := calibrate_network():
        show(network.to_yaml())
        if not network.between_nodes:
            say("all ranks were on one node, so the file has no 'between_nodes'.")
        if output:
            files.write_whole(output, network.to_yaml().encode())
    return 0


def main(options: argparse.Namespace) -> int:
    if options.network:
        return _network(options.output)
    if len(options.gpu) > 1:
        raise UsageError("calibrate takes one GPU at a time. Name one with -G.")
    if options.output:
        check_other_output(options.output, (".json",))
    libraries = find_libraries()
    survey = survey_safely(libraries)
    survey.require(options.gpu)
    if not survey.gpus:
        raise CannotMeasure(f"cannot calibrate: {explain(survey.failure, libraries, survey)[0]}")
    environment = with_ptx_compiler(dict(os.environ), libraries.driver)
    try:
        profile = isolated(calibrate, libraries.driver.path, *options.gpu, environment=environment)
    except VendorError as failure:
        raise CannotMeasure(
            f"cannot calibrate: {failure}. `perfctr --check-permissions` checks this machine."
        ) from failure
    show(profiles.render(profile))
    for note in profile.notes:
        say(note)
    if options.output:
        files.write_whole(options.output, profile.to_json().encode())
    return 0
