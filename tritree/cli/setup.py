"""Set up the open 7-series tools.

Debian's packages of nextpnr and Project X-Ray are downloaded by apt, checked against Debian's
keys and unpacked into the user's cache, or into TRITREE_XC7. The system is not changed.
"""

from argparse import ArgumentParser, Namespace

import tritree
from tritree.cli.common import Outcome, columns, given


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tools", choices=("xc7",))
    parser.add_argument(
        "--mirror",
        metavar="URL",
        help="a Debian mirror (default: TRITREE_DEBIAN_MIRROR, else the system's own)",
    )
    parser.add_argument("--suite", help="the Debian suite (default: testing)")
    parser.add_argument("--force", action="store_true", help="replace the tools if they are there")


def execute(args: Namespace) -> Outcome:
    result = tritree.setup_xc7(**given(args, "mirror", "suite", "force"))
    return Outcome(result, columns([("folder", result.folder), *result.versions.items()]))
