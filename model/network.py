"""The integer network: the one description that everything else is derived from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tritree.model.checks import check_int, check_names
from tritree.model.formats import Format
from tritree.model.inputs import Input
from tritree.model.layers.base import Layer

MAX_LABELS = 256  # The class index leaves the hardware in one byte.
MAX_LAYERS = 256


@dataclass(frozen=True, eq=False)
class Network:
    """Layers that turn one input frame into one score for each label.

    The class is the largest score, and the lowest index wins a tie. ``notes`` records where the
    model came from and has no effect on its results. ``formats[n]`` is what layer ``n`` takes, and
    ``formats[-1]`` describes the scores.
    """

    input: Input
    layers: tuple[Layer, ...]
    labels: tuple[str, ...]
    notes: Mapping[str, Any] = field(default_factory=dict)
    formats: tuple[Format, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_names("labels", self.labels)
        check_int("the number of labels", len(self.labels), 2, MAX_LABELS)
        check_int("the number of layers", len(self.layers), 1, MAX_LAYERS)
        formats = [self.input.format]
        for index, layer in enumerate(self.layers):
            try:
                formats.append(layer.output(formats[-1]))
            except ValueError as error:
                raise ValueError(f"layer {self.layer_name(index)}: {error}") from error
        if formats[-1].shape != (len(self.labels),):
            raise ValueError(
                f"the last layer gives shape {formats[-1].shape}, "
                f"not one score for each of {len(self.labels)} labels"
            )
        object.__setattr__(self, "formats", tuple(formats))

    def layer_name(self, index: int) -> str:
        """The name of a layer in reports and errors, also a valid Verilog identifier."""
        return f"{self.layers[index].kind}_{index}"
