"""The DTNN paper's comparison of operation counts, in theoretical energy for one image."""

from itertools import pairwise

from common import heading, row

import tritree
from tritree.model.energy import ADD_PJ, MULTIPLY_ADD_PJ
from tritree.model.layers.trees import Lookup
from tritree.model.recipes.dtnn import LEVELS

WIDTHS = {"dtnn-mlp1": (784, 10), "dtnn-mlp2": (784, 216, 10)}
# The paper puts a float operation "nearly three orders of magnitude" above a lookup.
IDEAL_LOOKUP_PJ = ADD_PJ / 1000
# The paper's 1.13 nJ for an image in MLP-1 on a Zynq, over the 7,910 tables of that network.
FPGA_LOOKUP_PJ = 1130 / 7910


def main() -> None:
    heading("Model", "Weights", "Tables", "Multiply-add", "Add", "Ideal lookup", "FPGA lookup")
    for model, widths in WIDTHS.items():
        weights = len(LEVELS) * (sum(a * b for a, b in pairwise(widths)) + widths[-1])
        layers = tritree.load(model).layers
        tables = sum(len(layer.tables) for layer in layers if isinstance(layer, Lookup))
        costs = [weights * MULTIPLY_ADD_PJ, weights * ADD_PJ]
        costs += [tables * IDEAL_LOOKUP_PJ, tables * FPGA_LOOKUP_PJ]
        row(f"`{model}`", f"{weights:,}", f"{tables:,}", *(f"{pj / 1e3:,.4g} nJ" for pj in costs))


if __name__ == "__main__":
    main()
