"""Load a build into its board, through openFPGALoader.

The bitstream goes to the FPGA alone, never to flash, and lasts until the power is removed.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import tritree
from tritree.cli.common import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", type=Path, metavar="OUT", help="a folder that build wrote")
    parser.add_argument("--cable", help="openFPGALoader's name for the JTAG adapter")


def execute(args: Namespace) -> Outcome:
    result = tritree.program(args.output, cable=args.cable)
    return Outcome(result, f"loaded model {result.model_hash[:12]} into {result.board}")
