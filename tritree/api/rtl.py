"""From a model to Verilog."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritree.api import AnyPath, Model
from tritree.gateware.core import Core, Options
from tritree.gateware.emit import MANIFEST_FILE, write_rtl
from tritree.gateware.lower import lower
from tritree.model.errors import TritreeError
from tritree.model.zoo import load

# A core that was planned only for an estimate, or before an error, is never elaborated.
warnings.filterwarnings("ignore", r"<tritree\..* created but never used")


@dataclass(frozen=True)
class Compiled:
    verilog: Path
    manifest: Path
    latency_cycles: int
    interval_cycles: int


def plan(model: Model, **options: Any) -> Core:
    """The core of ``model``. ``options`` are the fields of ``Options``."""
    network = load(model)
    try:
        return lower(network, Options(**options))
    except ValueError as error:
        raise TritreeError(str(error)) from error


def compile(model: Model, output: AnyPath, **options: Any) -> Compiled:
    """Write ``tritree_top.v`` and ``manifest.json`` into the folder ``output``.

    ``options`` are ``target``, ``interval``, ``pipeline`` and ``scores``.
    """
    core = plan(model, **options)
    verilog = write_rtl(core, Path(output))
    return Compiled(verilog, verilog.with_name(MANIFEST_FILE), core.latency, core.interval)
