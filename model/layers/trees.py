"""The layers of a dendrite-tree network: thresholds, truth tables, and a sum for each class."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tritree.model.checks import check_array, check_int
from tritree.model.formats import Format, Ints
from tritree.model.layers.base import Layer

MAX_PINS = 6
MAX_WIDTH = 1 << 20

# Results are stored a feature to a row and returned transposed, so that the next layer gathers
# whole rows.


@dataclass(frozen=True, eq=False)
class Threshold(Layer):
    """Bit ``n`` is 1 when value ``sources[n]`` of the flattened frame is ``levels[n]`` or more."""

    kind: ClassVar[str] = "threshold"
    sources: Ints
    levels: Ints

    def __post_init__(self) -> None:
        check_array("sources", self.sources, (None,), 0, 1 << 24)
        check_array("levels", self.levels, self.sources.shape, 0, 1 << 16)
        check_int("the number of thresholds", len(self.sources), 1, MAX_WIDTH)

    def output(self, source: Format) -> Format:
        if source.signed:
            raise ValueError("needs an image or a table, not signed values")
        _check_reach("sources", self.sources, source)
        return Format(self.sources.shape, 0, 1)

    def golden(self, values: Ints) -> Ints:
        rows = values.reshape(len(values), -1).T[self.sources]
        return (rows >= self.levels[:, np.newaxis]).view(np.uint8).T


@dataclass(frozen=True, eq=False)
class Lookup(Layer):
    """Inner neurons as truth tables: output ``n`` is ``tables[n, address]``.

    Bit ``p`` of the address is input ``wiring[n, p]``. An entry is one bit, or in the last tables
    of a network a small score.
    """

    kind: ClassVar[str] = "lookup"
    wiring: Ints
    tables: Ints

    def __post_init__(self) -> None:
        check_array("wiring", self.wiring, (None, None), 0, MAX_WIDTH - 1)
        count, pins = self.wiring.shape
        check_int("the number of tables", count, 1, MAX_WIDTH)
        check_int("the number of pins", pins, 1, MAX_PINS)
        check_array("tables", self.tables, (count, 1 << pins), 0, 255)

    def output(self, source: Format) -> Format:
        if len(source.shape) != 1 or source.low < 0 or source.high > 1:
            raise ValueError(
                f"needs a row of bits, not values from {source.low} to {source.high}: "
                "put a Threshold before it"
            )
        _check_reach("wiring", self.wiring, source)
        return Format((len(self.tables),), 0, max(int(self.tables.max()), 1))

    def golden(self, values: Ints) -> Ints:
        # Eight frames share a byte, and each pin in turn halves every table.
        frames, results = len(values), []
        rows = np.packbits(values.T, axis=1)
        step = max(1, (1 << 13) // rows.shape[1])
        for start in range(0, len(self.tables), step):
            tables = self.tables[start : start + step].astype(np.uint8).T
            pins = rows[self.wiring[start : start + step].T]
            result = np.zeros((tables.shape[1], frames), np.uint8)
            for bit in range(int(tables.max()).bit_length()):
                entries = -(tables >> bit & 1)[..., np.newaxis]
                for pin in pins[::-1]:
                    low, high = entries[: len(entries) // 2], entries[len(entries) // 2 :]
                    entries = (low ^ high) & pin
                    entries ^= low
                result += np.unpackbits(entries[0], axis=1, count=frames) * np.uint8(1 << bit)
            results.append(result)
        return np.concatenate(results).T


@dataclass(frozen=True, eq=False)
class GroupSum(Layer):
    """Cuts the inputs into ``groups`` equal runs, and sums each."""

    kind: ClassVar[str] = "sum"
    groups: int

    def __post_init__(self) -> None:
        check_int("groups", self.groups, 1, MAX_WIDTH)

    def output(self, source: Format) -> Format:
        if len(source.shape) != 1 or source.signed or source.size % self.groups:
            raise ValueError(
                f"needs a row of unsigned values that divides into {self.groups} groups, "
                f"not shape {source.shape}"
            )
        return Format((self.groups,), 0, source.size // self.groups * source.high)

    def golden(self, values: Ints) -> Ints:
        sums: Ints = values.T.reshape(self.groups, -1, len(values)).sum(axis=1, dtype=np.int64)
        return sums.T


def _check_reach(name: str, indices: Ints, source: Format) -> None:
    if indices.max() >= source.size:
        raise ValueError(f"its {name} reach input {indices.max()}, but there are {source.size}")
