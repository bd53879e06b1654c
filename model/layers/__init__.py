"""Layer descriptions, each with its golden function."""

from tritree.model.layers.base import Layer

_LAYERS: tuple[type[Layer], ...] = ()
LAYER_KINDS = {layer.kind: layer for layer in _LAYERS}
