"""The shipped MNIST models: accuracy in RTL, synthesized area, and the plot beside the peers."""

from pathlib import Path

from common import heading, parser, row
from matplotlib.figure import Figure

import tritree

MODELS = ("mnist-s", "mnist-m", "mnist-l", "dtnn-mlp1")
ROUTES = (("mnist-m", 1), ("dtnn-mlp1", 1))  # Each with its levels of logic between registers.
# LUTs and accuracy, as their authors report them from Vivado.
PUBLISHED = {
    "DWN": ((692, 97.1), (1413, 97.9), (4082, 98.3)),
    "NeuraLUT-Assemble": ((5070, 97.9),),
    "TreeLUT": ((4478, 96.6),),
    "FINN": ((91_131, 96.0),),
    "DTNN paper (LUTs derived)": ((7900, 92.8), (173_000, 96.55)),
}


def measure(model: str, mnist: Path) -> tuple[int, float]:
    check = tritree.verify(model, mnist, target="xc7")
    if not check.passed or check.accuracy is None:
        raise SystemExit(f"{model}: {check.trouble()}")
    area = tritree.report(model)
    row(
        f"`{model}`",
        f"{check.accuracy:.2%}",
        f"{check.mismatches} of {check.samples:,}",
        *(f"{count:,}" for count in (area.lut, area.estimate.lut, area.ff, area.carry4)),
        check.latency_cycles,
    )
    return area.lut, 100 * check.accuracy


def plot(measured: dict[str, tuple[int, float]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    label = "tritree: measured in RTL, Yosys area"
    axes.plot(*zip(*measured.values(), strict=True), "ko", label=label)
    for name, point in measured.items():
        axes.annotate(name, point, xytext=(0, 7), textcoords="offset points", ha="center")
    for (name, points), marker in zip(PUBLISHED.items(), "s^vDp", strict=True):
        axes.plot(*zip(*points, strict=True), marker, fillstyle="none", label=f"{name}: published")
    axes.set(xscale="log", xlabel="LUTs", ylabel="MNIST test accuracy (%)", ylim=(92.4, 99.6))
    axes.set_xlim(left=220)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left", fontsize="small")
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--plot", type=Path, default=Path("docs/accuracy-per-lut.png"))
    arguments.add_argument("--no-route", action="store_true", help="leave out the routed clock")
    args = arguments.parse_args()
    heading("Model", "Accuracy", "Mismatches", "LUT", "Estimated LUT", "FF", "CARRY4", "Latency")
    plot({model: measure(model, args.data / "mnist") for model in MODELS}, args.plot)
    if not args.no_route:
        heading("Model", "Pipeline", "Latency", "Routed MHz")
        for model, pipeline in ROUTES:
            routed = tritree.report(model, route=True, pipeline=pipeline)
            row(f"`{model}`", pipeline, routed.latency_cycles, f"{routed.fmax_mhz:.0f}")


if __name__ == "__main__":
    main()
