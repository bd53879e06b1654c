"""Classify recordings, pictures or the rows of tables."""

from argparse import ArgumentParser, Namespace

import tritree
from tritree.cli.common import (
    Outcome,
    add_continuous,
    add_model,
    columns,
    continuous_options,
    given,
)
from tritree.model.errors import TritreeError


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument(
        "--device",
        help="run in hardware: pynq, uio:FILE, mem:FILE[@ADDRESS], serial:PORT[@BAUD], "
        "xvc:HOST[:PORT] or sim[:BOARD[:SHELL]]",
    )
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="how long a device may make no progress"
    )
    parser.add_argument(
        "--reload", metavar="BUILT", help="load the weights first; the device holds this build"
    )
    add_continuous(parser, "list words with their times (default: for long recordings)")


def execute(args: Namespace) -> Outcome:
    options, hardware = continuous_options(args), given(args, "device", "timeout", "reload")
    if hardware and args.device is None:
        raise TritreeError(f"--{next(iter(hardware))} needs --device")
    if hardware and options not in ({}, {"continuous": False}):
        raise TritreeError("a device classifies whole frames, and has no continuous mode")
    if hardware:
        answers = tritree.run_on_device(args.model, *args.files, **hardware)
    else:
        answers = tritree.run(args.model, *args.files, **options)
    stacked = {answer.file for answer in answers if answer.frame and answer.seconds is None}
    rows = (
        (f"{each.file}[{each.frame}]" if each.file in stacked else each.file, each.label)
        if each.seconds is None
        else (f"{each.file} at {each.seconds:.2f} s", each.label)
        for each in answers
    )
    return Outcome(answers, columns(rows) or "no word was heard")
