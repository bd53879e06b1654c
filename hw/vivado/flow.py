"""Running the batch project, or checking what can be checked where there is no Vivado."""

from math import floor
from pathlib import Path

from tritree.hw import synthesis, tools
from tritree.hw.boards import XilinxBoard
from tritree.hw.design import Design
from tritree.hw.fit import check_fit, usage_of
from tritree.hw.outcome import STEM, Outcome
from tritree.hw.shells.xilinx import BOARD_TOP
from tritree.hw.timing import Timing, check_timing
from tritree.hw.vivado import project, reports
from tritree.model.errors import TritreeError


def implement(design: Design, board: XilinxBoard, source: Path) -> Outcome:
    """The project must already stand beside ``source``."""
    folder, vivado = source.parent, tools.locate("vivado")
    if vivado is None:
        return _synthesize_only(design, board, source)
    check_fit(design.core, board.name, usage_of(design.core.area, board.capacity))
    failure = None
    try:
        tools.run("Vivado", [vivado, *project.COMMAND[1:]], cwd=folder)
    except TritreeError as error:
        # The script also stops at missed timing, and then the report explains it better.
        if not (folder / project.TIMING_FILE).exists():
            raise
        failure = error

    summary = (folder / project.TIMING_FILE).read_text(errors="replace")
    slack, version = reports.read_slack(summary), reports.read_version(summary)
    timing = Timing(floor(1e5 / (1e9 / design.clock_hz - slack.setup) + 1e-6) / 100, "")
    if slack.setup < 0:
        check_timing(timing, design.clock_hz, f"try --clock {int(timing.fmax_mhz * 0.9)}")
    if min(slack) < 0:
        raise TritreeError(f"timing is missed: Vivado reports {slack} in nanoseconds")
    if failure:
        raise failure
    area = reports.read_area((folder / project.UTILIZATION_FILE).read_text(errors="replace"))
    return Outcome(
        bitstream=f"{STEM}.bit",
        area=area,
        usage=usage_of(area, board.capacity),
        usage_source=f"routed by {version}",
        timing=timing,
        timing_source=f"routed by {version} on {board.part}",
        tools={"vivado": version},
    )


def _synthesize_only(design: Design, board: XilinxBoard, source: Path) -> Outcome:
    area = synthesis.synthesize_file(source, BOARD_TOP, "-noclkbuf")
    usage, yosys = usage_of(area, board.capacity), synthesis.yosys_version()
    check_fit(design.core, board.name, usage)
    note = (
        "no bitstream was made and timing was not checked, because Vivado is not on PATH; "
        f"in the output folder, run: {' '.join(project.COMMAND)}"
    )
    return Outcome(
        bitstream=None,
        area=area,
        usage=usage,
        usage_source=f"synthesized by {yosys}",
        timing=None,
        timing_source=None,
        tools={"yosys": yosys},
        notes=(note,),
    )
