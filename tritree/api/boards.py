"""From a model to a board: tool set-up, reports, bitstreams and loading them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tritree.api import AnyPath, Model
from tritree.api.models import read_split
from tritree.api.rtl import plan
from tritree.hw import build as builds
from tritree.hw import program as programs
from tritree.hw import report as reports
from tritree.hw.boards import PlatformBoard, XilinxBoard, find_board
from tritree.hw.design import Design, Settings, choose_shell
from tritree.hw.package import write_package
from tritree.hw.shells import selftest
from tritree.hw.xc7 import toolchain
from tritree.model.errors import TritreeError
from tritree.model.formats import Ints
from tritree.model.network import Network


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
    fitted = None
    if isinstance(found, PlatformBoard):
        fitted = design(core.network, found.name, **options)
    return reports.report(core, found, fitted, estimate=estimate, route=route, seed=seed)


def design(
    model: Model,
    board: str,
    *,
    data: AnyPath | None = None,
    label_column: str | None = None,
    **options: Any,
) -> Design:
    """``model`` in a shell on ``board``. ``options`` are those of ``Settings`` and ``compile``."""
    found = find_board(board)
    settings = Settings(
        **{each.name: options.pop(each.name) for each in fields(Settings) if each.name in options}
    )
    shell = choose_shell(found, settings.shell)
    options.setdefault("target", "xc7" if isinstance(found, XilinxBoard) else "generic")
    if shell == "selftest":
        options["scores"] = True
    elif data is not None:
        raise TritreeError("--data is for the selftest shell, which stores some of its frames")
    core = plan(model, **options)
    frames = None if data is None else _stored_frames(core.network, data, label_column)
    return Design(core, found, settings, frames)


def build(
    model: Model,
    board: str,
    output: AnyPath,
    *,
    toolchain: str | None = None,
    seed: int = 1,
    **options: Any,
) -> builds.Built:
    """Write a bitstream, its sources and its drivers into ``output``.

    ``options`` are those of ``design``.
    """
    return builds.build(
        design(model, board, **options), Path(output), toolchain=toolchain, seed=seed
    )


def program(output: AnyPath, *, cable: str | None = None) -> programs.Programmed:
    """Load the bitstream that ``build`` wrote into ``output``, through openFPGALoader."""
    return programs.program(Path(output), cable=cable)


def package(
    model: Model,
    output: AnyPath,
    *,
    words: bool = False,
    data: AnyPath | None = None,
    label_column: str | None = None,
    **options: Any,
) -> list[Path]:
    """Write the core with a Vivado IP script and a self-checking testbench, and list the files."""
    core = plan(model, **options)
    return write_package(
        core, _stored_frames(core.network, data, label_column), Path(output), words=words
    )


def _stored_frames(network: Network, data: AnyPath | None, label_column: str | None) -> Ints:
    """Frames from across the test split, or seeded noise."""
    count = selftest.frames_that_fit(network)
    if data is None:
        return selftest.noise_frames(network, count)
    frames, _ = read_split(network, data, "test", label_column)
    return frames[:: max(1, len(frames) // count)][:count]
