"""Measure a model's accuracy on a data set."""

from argparse import ArgumentParser, Namespace

import tritree
from tritree.cli.common import Outcome, add_data, add_model, add_split


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser, required=True)
    add_split(parser)


def execute(args: Namespace) -> Outcome:
    result = tritree.evaluate(
        args.model, args.data, split=args.split, label_column=args.label_column
    )
    text = f"accuracy {result.accuracy:.2%} on {result.samples:,} samples (split: {result.split})"
    return Outcome(result, text)
