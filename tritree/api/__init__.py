"""The functions behind the commands. ``tritree`` itself offers each of them by name."""

from os import PathLike
from typing import TypeAlias

from tritree.model.network import Network

AnyPath: TypeAlias = str | PathLike[str]
Model: TypeAlias = Network | AnyPath  # A network, a model file or a zoo name.
