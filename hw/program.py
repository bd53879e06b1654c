"""Loading a build into a board with openFPGALoader. Nothing is written to flash."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from tritree.gateware.emit import MANIFEST_FILE
from tritree.hw import tools
from tritree.hw.boards import find_board
from tritree.model.errors import TritreeError


@dataclass(frozen=True)
class Programmed:
    board: str
    bitstream: Path
    model_hash: str


def program(folder: Path, *, cable: str | None = None) -> Programmed:
    """``cable`` is openFPGALoader's name for the JTAG adapter, if it is not the board's own."""
    try:
        manifest = json.loads((folder / MANIFEST_FILE).read_text(encoding="utf-8"))
        board, record = find_board(manifest["board"]), manifest["build"]
        if record["bitstream"] is None:
            raise TritreeError(
                f"{folder}: that build made no bitstream; build where Vivado is on PATH"
            )
        result = Programmed(board.name, folder / record["bitstream"], manifest["model_hash"])
        if hashlib.sha256(result.bitstream.read_bytes()).hexdigest() != record["sha256"]:
            raise TritreeError(
                f"{result.bitstream} is not the file that its build made; build again"
            )
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError) as error:
        raise TritreeError(f"{folder}: not a whole output folder of `tritree build`") from error
    adapter = ("--cable", cable) if cable else board.loader
    if not adapter:
        raise TritreeError(
            f"give {board.name}'s JTAG adapter with --cable; see openFPGALoader --list-cables"
        )
    loader = tools.require("openFPGALoader", remedy="Debian and conda-forge call it openfpgaloader")
    tools.run("openFPGALoader", [loader, *adapter, "--write-sram", result.bitstream.absolute()])
    return result
