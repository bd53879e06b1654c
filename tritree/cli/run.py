"""Classify recordings, pictures or the rows of tables."""

from argparse import ArgumentParser, Namespace

import tritree
from tritree.cli.common import Outcome, add_model, columns


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("files", nargs="+", metavar="FILE")


def execute(args: Namespace) -> Outcome:
    answers = tritree.run(args.model, *args.files)
    stacked = {answer.file for answer in answers if answer.frame}
    rows = (
        (f"{each.file}[{each.frame}]" if each.file in stacked else each.file, each.label)
        for each in answers
    )
    return Outcome(answers, columns(rows))
