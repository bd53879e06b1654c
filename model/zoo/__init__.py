"""The shipped models: every ``NAME.safetensors`` in this folder.

A model's ``notes`` hold its ``recipe``, its ``seed`` and the credit for its ``data``.
"""

from os import PathLike, fspath
from pathlib import Path

from tritree.model import file
from tritree.model.errors import TritreeError
from tritree.model.network import Network

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.safetensors"))


def shipped(name: str) -> Network:
    return file.load(_FOLDER / f"{name}.safetensors")


def load(model: Network | str | PathLike[str]) -> Network:
    """The network in the file ``model`` or, if there is no such file, the shipped one so named."""
    if isinstance(model, Network):
        return model
    if Path(model).is_file():
        return file.load(model)
    if fspath(model) not in names():
        raise TritreeError(
            f"{model}: no such model file, and the zoo has only {', '.join(names())}"
        )
    return shipped(fspath(model))
