"""From a model to a board: tool set-up, reports, bitstreams and loading them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritree.api import Model
from tritree.api.rtl import plan
from tritree.hw import report as reports
from tritree.hw.boards import find_board
from tritree.hw.xc7 import toolchain


@dataclass(frozen=True)
class Installed:
    folder: Path
    versions: dict[str, str]


def setup_xc7(
    *, mirror: str | None = None, suite: str = "testing", force: bool = False
) -> Installed:
    """Unpack the open 7-series tools into the user's cache, unless they are already there."""
    tools = toolchain.install(mirror=mirror, suite=suite, force=force)
    return Installed(tools.root, tools.versions)


def report(
    model: Model,
    *,
    board: str | None = None,
    estimate: bool = False,
    route: bool = False,
    seed: int = 1,
    **options: Any,
) -> reports.Report:
    """Area and cycles, with ``board`` the fit, and with ``route`` the highest clock.

    ``options`` are those of ``compile``, but ``target`` defaults to ``xc7``.
    """
    found = None if board is None else find_board(board)
    core = plan(model, **{"target": "xc7", **options})
    return reports.report(core, board=found, estimate=estimate, route=route, seed=seed)
