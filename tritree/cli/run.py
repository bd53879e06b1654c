"""Classify recordings, pictures or the rows of tables."""

from argparse import ArgumentParser, Namespace

import tritree
from tritree.cli.common import Outcome, add_continuous, add_model, columns, continuous_options


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_continuous(parser, "list words with their times (default: for long recordings)")


def execute(args: Namespace) -> Outcome:
    answers = tritree.run(args.model, *args.files, **continuous_options(args))
    stacked = {answer.file for answer in answers if answer.frame and answer.seconds is None}
    rows = (
        (f"{each.file}[{each.frame}]" if each.file in stacked else each.file, each.label)
        if each.seconds is None
        else (f"{each.file} at {each.seconds:.2f} s", each.label)
        for each in answers
    )
    return Outcome(answers, columns(rows) or "no word was heard")
