"""The recipe `tree`, untuned, beside gradient-boosted trees on the same splits."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from common import heading, row
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier

import tritree

TABLES = {"breast cancer": load_breast_cancer, "wine": load_wine}
TABLE_LUTS = 300


def compare(name: str, data: Path, luts: int, *, boost: bool) -> None:
    start = process_time()
    network = tritree.train("tree", data, luts=luts)
    seconds = process_time() - start
    check, area = tritree.verify(network, data), tritree.report(network)
    if not check.passed:
        raise SystemExit(f"{name}: {check.trouble()}")
    boosted = "not run"
    if boost:
        train, test = map(tritree.load_dataset(data).split, ("train", "test"))
        peer = HistGradientBoostingClassifier(random_state=0).fit(*train)
        boosted = f"{peer.score(*test):.1%}"
    areas = (f"{count:,}" for count in (luts, area.lut, area.estimate.lut))
    row(name, f"{check.samples:,}", *areas, f"{check.accuracy:.2%}", boosted, f"{seconds:.0f} s")


def main() -> None:
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("--fashion", type=Path, help="the folder of Fashion-MNIST's IDX files")
    arguments.add_argument("--luts", type=int, default=8000, help="the budget for Fashion-MNIST")
    args = arguments.parse_args()
    heading("Data", "Test rows", "Budget", "LUT", "Estimated LUT", "Accuracy", "Boosted", "CPU")
    with TemporaryDirectory() as folder:
        for name, load in TABLES.items():
            table, path = load(), Path(folder, "table.csv")
            header = ",".join([*table.feature_names, "label"])
            rows = np.column_stack([table.data, table.target])
            np.savetxt(path, rows, "%.10g", ",", header=header, comments="")
            compare(name, path, TABLE_LUTS, boost=True)
    if args.fashion:
        compare("Fashion-MNIST", args.fashion, args.luts, boost=False)


if __name__ == "__main__":
    main()
