"""Getting the public data sets."""

from pathlib import Path

from tritree.api import AnyPath
from tritree.model.data.download import download


def get_data(name: str, output: AnyPath | None = None, *, mirror: str | None = None) -> Path:
    """Download a public data set, check it, and return its folder: ``output``, or in the cache."""
    return download(name, None if output is None else Path(output), mirror=mirror)
