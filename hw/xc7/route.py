"""Placing and routing with nextpnr."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tritree.gateware.core import Core
from tritree.gateware.top import TOP_NAME
from tritree.hw import synthesis
from tritree.hw.boards import XilinxBoard, pin_constraint
from tritree.hw.timing import Timing, read_nextpnr_report
from tritree.hw.xc7 import toolchain
from tritree.hw.xc7.netlist import Netlist

# nextpnr can neither cascade shift registers nor time them.
ROUTE_FLAGS = "-abc9 -nosrl"
FASM_FILE = "design.fasm"
LOG_FILE = "nextpnr.log"
_AMBITIOUS_MHZ = 400
_PLACER = ()


def route(
    netlist: Netlist, constraints: str, folder: Path, *, part: str, mhz: float, seed: int
) -> Timing:
    """Write ``FASM_FILE`` and ``LOG_FILE`` into ``folder``. The caller judges the timing."""
    tools = toolchain.find()
    netlist.legalize()
    netlist.write(folder / "legal.json")
    (folder / "pins.xdc").write_text(constraints)
    tools.run(
        toolchain.NEXTPNR,
        *("--device", part, "--chipdb", tools.chipdb(part[:7]), "--json", "legal.json"),
        *("-o", "xdc=pins.xdc", "-o", f"fasm={FASM_FILE}", "--report", "timing.json"),
        *("--freq", str(mhz), "--seed", str(seed), "--timing-allow-fail", "--log", LOG_FILE),
        *_PLACER,
        cwd=folder,
    )
    return read_nextpnr_report(folder / "timing.json")


def route_core(core: Core, board: XilinxBoard, *, seed: int) -> Timing:
    """Time ``tritree_top`` between registers on all its ports."""
    toolchain.find()
    with TemporaryDirectory(prefix="tritree-") as name:
        folder = Path(name)
        flags = f"{synthesis.CORE_FLAGS} {ROUTE_FLAGS}"
        synthesis.synthesize(core, flags=flags, netlist=folder / "core.json")
        netlist = Netlist(folder / "core.json", TOP_NAME)
        netlist.register_ports("aclk")
        pin = pin_constraint("aclk", board.clock.pins[0], board.clock.standard)
        return route(netlist, pin, folder, part=board.part, mhz=_AMBITIOUS_MHZ, seed=seed)
