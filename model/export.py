"""From a trained ``nn.Sequential`` to the integer network."""

from collections.abc import Iterable, Iterator
from copy import deepcopy

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from tritree.model import golden
from tritree.model.errors import TritreeError
from tritree.model.formats import Ints
from tritree.model.inputs import Input
from tritree.model.layers.base import Layer
from tritree.model.network import Network
from tritree.model.nn.base import Exportable

_IDLE_IN_EVAL = (nn.Dropout, nn.Dropout1d, nn.Identity)
_RANDOM_FRAMES = 16


def export(
    module: nn.Module,
    input: Input,
    labels: Iterable[object] | None = None,
    *,
    examples: ArrayLike | None = None,
) -> Network:
    """Freeze ``module`` into an integer network, and check that the two agree exactly.

    The check runs on ``examples`` (raw frames), or else on random frames. ``labels`` default to
    the class indices. ``module`` is left as it was.
    """
    module = deepcopy(module).cpu().eval()
    layers: list[Layer] = []
    names: dict[int, tuple[str, nn.Module]] = {}
    source = input.format
    for name, child in _children(module, ""):
        if not all(tensor.isfinite().all() for tensor in child.state_dict().values()):
            raise TritreeError(f"layer {name} holds NaN or infinity: its training diverged")
        try:
            for layer in child.describe(source):
                source = layer.output(source)
                layers.append(layer)
        except ValueError as error:
            raise TritreeError(f"layer {name}: {error}") from error
        names[len(layers) - 1] = name, child
    try:
        spelled = map(str, range(source.shape[-1]) if labels is None else labels)
        network = Network(input, tuple(layers), tuple(spelled))
    except ValueError as error:
        raise TritreeError(f"cannot export: {error}") from error
    for batch in golden.batches(network, _random_frames(input) if examples is None else examples):
        _check_equal(network, names, batch)
    return network


def _children(module: nn.Module, path: str) -> Iterator[tuple[str, Exportable]]:
    name = f"{path or 'model'!r} ({type(module).__name__})"
    if isinstance(module, Exportable):
        yield name, module
    elif type(module).forward is nn.Sequential.forward:
        # named_children() would skip a module that is used twice.
        for key, child in module._modules.items():
            if child is not None:
                yield from _children(child, f"{path}.{key}" if path else key)
    elif not isinstance(module, _IDLE_IN_EVAL):
        raise TritreeError(
            f"layer {name} is not supported: use an nn.Sequential of tritree.nn layers"
        )


def _random_frames(input: Input) -> Ints:
    source = input.format
    rng = np.random.default_rng(0)
    frames = rng.integers(source.low, source.high + 1, (_RANDOM_FRAMES, *source.shape))
    # Half of the frames are quieter, since full-scale noise saturates most neurons.
    for frame in frames[::2]:
        frame >>= rng.integers(source.bits // 2)
    return frames


@torch.no_grad()
def _check_equal(network: Network, modules: dict[int, tuple[str, nn.Module]], frames: Ints) -> None:
    values = torch.from_numpy(frames.astype(np.float32))
    for index, expected in enumerate(golden.trace(network, frames)):
        if index in modules:
            name, module = modules[index]
            values = module(values)
            if not np.array_equal(values.numpy(), expected):
                raise TritreeError(f"layer {name} differs from its exported integer form")
