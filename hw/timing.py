"""What nextpnr says of a routed design's timing."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    """The highest clock that a routed design allows, and the path that limits it."""

    fmax_mhz: float
    critical_path: str


def read_nextpnr_report(path: Path) -> Timing:
    """The slowest clock of a file that ``nextpnr --report`` wrote."""
    report = json.loads(path.read_text())
    clock, slowest = min(report["fmax"].items(), key=lambda item: item[1]["achieved"])
    (steps, *_) = (
        entry["path"]
        for entry in report["critical_paths"]
        if entry["from"].endswith(f" {clock}") and entry["to"].endswith(f" {clock}")
    )
    nets = [step["net"] for step in steps if step["type"] == "routing"]
    return Timing(round(slowest["achieved"], 2), " -> ".join(nets))
