"""Reading the text of ``report_timing_summary`` and ``report_utilization``."""

import re
from typing import NamedTuple

from tritree.gateware.core import Area
from tritree.model.errors import TritreeError

_SUMMARY = re.compile(
    r"^\|? *Design Timing Summary.*?^ *(WNS\(ns\).*?)\n[- ]+\n(.*?)$", re.M | re.S
)
_ROWS = ("Slice LUTs", "Slice Registers", "CARRY4", "Block RAM Tile", "DSPs")


class Slack(NamedTuple):
    """The worst slack of each kind, in nanoseconds."""

    setup: float
    hold: float
    pulse_width: float


def read_slack(report: str) -> Slack:
    found = _SUMMARY.search(report)
    names, values = found.groups() if found else ("", "")
    columns = dict(zip(re.split(r" {2,}", names.strip()), values.split(), strict=False))
    try:
        return Slack(*(float(columns[f"{name}(ns)"]) for name in ("WNS", "WHS", "WPWS")))
    except (KeyError, ValueError) as error:
        raise TritreeError("Vivado's timing report has no slack for the design") from error


def read_version(report: str) -> str:
    found = re.search(r"Tool Version *: *(Vivado \S+)", report)
    return found[1] if found else "Vivado"


def read_area(report: str) -> Area:
    used = {}
    for row in _ROWS:
        if found := re.search(rf"^\| {row}\*? *\| *([\d.]+) *\|", report, re.M):
            used[row] = float(found[1])
        elif row != "CARRY4":  # It is listed only if there is one.
            raise TritreeError(f"Vivado's utilization report has no row {row!r}")
    lut, ff, carry4, bram36, dsp = (used.get(row, 0) for row in _ROWS)
    return Area(int(lut), int(ff), int(carry4), bram36, int(dsp))
