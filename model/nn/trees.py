"""The ends of a dendrite-tree network, and the paper's full trees."""

from math import sqrt

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from tritree.model.checks import check_array, check_int
from tritree.model.formats import Format
from tritree.model.layers import trees
from tritree.model.layers.base import Layer
from tritree.model.layers.trees import MAX_PINS, MAX_WIDTH
from tritree.model.nn.base import Exportable
from tritree.model.nn.tables import ThresholdedSums


class Threshold(Exportable):
    """Raw values to bits: every value against the first of ``levels``, then against the next.

    With ``sources``, bit ``n`` instead compares value ``sources[n]`` of the flattened frame with
    ``levels[n]``. Levels are in raw units, so 0 to 255 for pixels, where 128 costs no logic.
    """

    levels: Tensor
    sources: Tensor | None

    def __init__(self, levels: ArrayLike = 128, *, sources: ArrayLike | None = None) -> None:
        super().__init__()
        levels = np.atleast_1d(levels)
        check_array("levels", levels, (None,), 0, 1 << 16)
        self.register_buffer("levels", torch.tensor(levels, dtype=torch.int32))
        self.register_buffer("sources", None)
        if sources is not None:
            self.sources = torch.tensor(trees.Threshold(np.asarray(sources), levels).sources).long()

    def forward(self, frames: Tensor) -> Tensor:
        rows = frames.flatten(1).T.float()
        if self.sources is None:
            bits = (rows.contiguous() >= self.levels[:, None, None]).flatten(0, 1)
        else:
            bits = rows[self.sources] >= self.levels[:, None]
        return bits.T.to(frames.dtype if frames.is_floating_point() else torch.uint8)

    def describe(self, source: Format) -> tuple[Layer, ...]:
        return (self.frozen(source),)

    def frozen(self, source: Format) -> trees.Threshold:
        levels = self.levels.numpy().copy()
        if self.sources is not None:
            return trees.Threshold(self.sources.numpy().copy(), levels)
        sources = np.tile(np.arange(source.size), len(levels))
        return trees.Threshold(sources, levels.repeat(source.size))


class DendriteTree(nn.Sequential):
    """``out_features`` neurons, each a full six-way tree of thresholded sums over its inputs.

    With ``groups``, inputs and neurons divide into that many separate networks. The neurons of
    each take their inputs in one random order, which keeps wires short.
    """

    def __init__(self, in_features: int, out_features: int, *, groups: int = 1) -> None:
        check_int("in_features", in_features, 1, MAX_WIDTH)
        check_int("out_features", out_features, 1, MAX_WIDTH)
        check_int("groups", groups, 1, out_features)
        if in_features % groups or out_features % groups:
            raise ValueError(f"{groups} groups do not divide {in_features} and {out_features}")
        reach = in_features // groups
        order = torch.rand(groups, reach).argsort() + torch.arange(groups)[:, None] * reach
        # Axes: group, branch, neuron. Tables that read the same inputs lie side by side.
        branches = order[..., None].expand(-1, -1, out_features // groups)
        levels: list[ThresholdedSums] = []
        while not levels or reach > 1:
            pins = min(reach, MAX_PINS)
            # A last, smaller neuron repeats an input, which costs no pin in hardware.
            padded = branches[:, torch.arange(-(-reach // pins) * pins).clamp(max=reach - 1)]
            wiring = torch.unflatten(padded, 1, (-1, pins)).transpose(2, 3)
            levels.append(ThresholdedSums(in_features, wiring.reshape(-1, pins)))
            in_features, reach = levels[-1].out_features, wiring.shape[1]
            branches = torch.arange(in_features).view(wiring.shape[:3])
        super().__init__(*levels)


class GroupSum(Exportable):
    """One score for each of ``classes``: the sum of an equal run of the inputs.

    In training the scores are scaled by ``gain / sqrt(run)``, which makes them fit as logits.
    """

    def __init__(self, classes: int, *, gain: float = 3.0) -> None:
        super().__init__()
        self.layer, self.gain = trees.GroupSum(classes), gain

    def forward(self, votes: Tensor) -> Tensor:
        runs = torch.unflatten(votes.T, 0, (self.layer.groups, -1))
        scores = runs.sum(1, dtype=torch.float32).T
        return scores * (self.gain / sqrt(runs.shape[1])) if self.training else scores

    def describe(self, source: Format) -> tuple[Layer, ...]:
        return (self.layer,)
