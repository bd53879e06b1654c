"""Progress bars, all on stderr."""

import sys
from collections.abc import Iterable, Iterator
from typing import NoReturn, TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress_bar(total: int, description: str, unit: str) -> "tqdm[NoReturn]":
    """A bar that shows only for slow work. A log file gets a line every half minute."""
    pause = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=False,
        delay=pause,
        mininterval=pause,
        maxinterval=60,
    )


def progress(items: Iterable[T], total: int, description: str, unit: str) -> Iterator[T]:
    """Yield ``items`` under a bar."""
    with progress_bar(total, description, unit) as bar:
        for item in items:
            yield item
            bar.update()
