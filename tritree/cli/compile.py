"""Write a model's Verilog and its manifest."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import tritree
from tritree.cli.common import (
    Outcome,
    add_continuous,
    add_hardware_options,
    add_model,
    continuous_options,
    hardware_options,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="the folder to write into"
    )
    add_hardware_options(parser)
    add_continuous(parser, "answer each hop of an endless stream")


def execute(args: Namespace) -> Outcome:
    result = tritree.compile(
        args.model, args.output, **hardware_options(args), **continuous_options(args)
    )
    return Outcome(
        result,
        f"wrote {result.verilog} and {result.manifest}\n"
        f"cycles: latency {result.latency_cycles:,}, interval {result.interval_cycles:,}",
    )
