"""Training by a named recipe."""

from dataclasses import replace
from inspect import signature
from typing import Any

from tritree.api import AnyPath
from tritree.model.checks import check_int
from tritree.model.data.layouts import find_data
from tritree.model.errors import TritreeError
from tritree.model.network import Network
from tritree.model.recipes import find_recipe


def train(recipe: str, data: AnyPath | None = None, *, seed: int = 0, **options: Any) -> Network:
    """Run ``recipe`` on the data set at ``data``. ``options`` are the recipe's own, like ``luts``.

    The same recipe, data, seed and options give the same network on the same machine.
    """
    entry = find_recipe(recipe)
    if data is None and entry.needs_data:
        raise TritreeError(f"the recipe {recipe} needs a data set: give --data")
    folder = None if data is None else find_data(data)
    check_int("the seed", seed, 0, 2**32 - 1)
    function = entry.load()
    known = dict(list(signature(function).parameters.items())[1:])
    del known["seed"]
    if unknown := [name for name in options if name not in known]:
        takes = _flags(list(known)) or "no options"
        raise TritreeError(f"the recipe {recipe} does not take {_flags(unknown)}; it takes {takes}")
    required = [name for name, parameter in known.items() if parameter.default is parameter.empty]
    if missing := [name for name in required if name not in options]:
        raise TritreeError(f"the recipe {recipe} needs {_flags(missing)}")

    import torch

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = function(folder, seed=seed, **options)
    chosen = {"options": options} if options else {}
    return replace(network, notes={**network.notes, "recipe": recipe, "seed": seed, **chosen})


def _flags(names: list[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)
