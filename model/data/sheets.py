"""CSV and TSV files, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from tritree.model.data.dataset import clean_name, some_of
from tritree.model.errors import TritreeError

_SEPARATORS = "\t;|,"  # The comma comes last, since it may be a decimal mark.
_ROWS_TO_SURVEY = 200
_TRUTH = {"true": 1.0, "false": 0.0}
_WHOLE_PART = r"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{0} '\u2019\u00a0\u202f][0-9]{{3}})+)"
# For each decimal mark, a number whose thousands may be grouped by the other mark.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=.?[0-9]){_WHOLE_PART.format(other)}(?:[{mark}][0-9]*)?(?:e[-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Sheet:
    """The named columns of a file. ``lines`` holds the line number of each row."""

    path: Path
    separator: str
    columns: dict[str, Sequence[str]]
    lines: Sequence[int]

    def numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        """These columns, read with the one decimal mark that suits all their cells."""
        cells = {cell for name in names for cell in self.columns[name]}
        meanings = {mark: _meanings(cells, mark) for mark in ".,"}
        mark = max(meanings, key=lambda mark: len(meanings[mark]))
        meaning, other = meanings[mark], meanings["," if mark == "." else "."]
        if unreadable := cells - meaning.keys():
            raise self._fault(names, unreadable, "is not a number")
        if len(other) == len(meaning):
            # 1.234 is plain where commas separate the cells or nothing hints at decimal commas.
            unsure = {cell for cell in cells if meaning[cell] != other[cell]}
            if self.separator == ";" or (unsure := {cell for cell in unsure if "," in cell}):
                if unsure:
                    raise self._fault(
                        names, unsure, "could have decimals or thousands: save it with 4 decimals"
                    )
        return np.array([[meaning[cell] for cell in self.columns[name]] for name in names]).T

    def is_text(self, name: str) -> bool:
        """Whether the column holds no number at all."""
        return not any(_meanings(set(self.columns[name]), mark) for mark in ".,")

    def _fault(self, names: Sequence[str], cells: set[str], problem: str) -> TritreeError:
        line, name, cell = next(
            (line, name, self.columns[name][row])
            for row, line in enumerate(self.lines)
            for name in names
            if self.columns[name][row] in cells
        )
        what = f"{cell!r} {problem}" if cell else "the cell is empty"
        return TritreeError(f"{self.path}, line {line}, column {name!r}: {what}")


def read_sheet(path: Path) -> Sheet:
    """Find the header under any title, and skip empty rows and columns without a name."""
    text = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1
    ).best()
    try:
        separator = max(_SEPARATORS, key=lambda separator: _agreement(str(text), separator))
        rows = list(_rows(str(text), separator))
    except csv.Error as error:
        raise TritreeError(f"{path}: not a CSV or TSV file ({error})") from error
    if text is None or len(rows) < 2:
        raise TritreeError(f"{path}: not a table with a header and at least one row")
    filled = [sum(map(bool, cells)) for _, cells in rows[:_ROWS_TO_SURVEY]]
    # A header has one name fewer than its rows when the first column is an index.
    usual = max(Counter(filled).most_common(), key=lambda pair: pair[::-1])[0]
    start = next(
        row
        for row, count in enumerate(filled)
        if count >= usual or (count == usual - 1 and not rows[row][1][0])
    )
    (line, header), body = rows[start], rows[start + 1 :]
    names = [clean_name(name) for name in header if name]
    if not body or sum(name not in _meanings({name}, ".") for name in names) <= 1 < len(names):
        if not body or names[:2] != ["0", "1"]:
            raise TritreeError(f"{path}, line {line}: expected column names, then rows of values")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TritreeError(
            f"{path}, line {line}: more than one column is named {some_of(repeated)}"
        )
    width = max(index for index, name in enumerate(header) if name) + 1
    body = [(line, cells) for line, cells in body if cells != header]
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise TritreeError(f"{path}, line {line}: {len(cells)} cells, but {width} columns")
    columns = zip(header, zip(*(cells for _, cells in body), strict=False), strict=False)
    named: dict[str, Sequence[str]] = {clean_name(name): cells for name, cells in columns if name}
    return Sheet(path, separator, named, [line for line, _ in body])


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.rstrip("\0").strip() for cell in row]):
            yield reader.line_num, cells


def _agreement(text: str, separator: str) -> int:
    """How many of the first rows ``separator`` splits into the same number of cells."""
    widths = Counter(len(cells) for _, cells in islice(_rows(text, separator), _ROWS_TO_SURVEY))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _meanings(cells: set[str], mark: str) -> dict[str, float]:
    """The value of each of ``cells`` that is a number when ``mark`` starts the decimals."""
    plain = str.maketrans({**dict.fromkeys(".,' \u2019\u00a0\u202f"), mark: "."})
    meanings = {}
    for cell in cells:
        spelled = cell.lower().replace("\u2212", "-")
        if _NUMBERS[mark].fullmatch(spelled):
            meanings[cell] = float(spelled.translate(plain))
        elif spelled in _TRUTH:
            meanings[cell] = _TRUTH[spelled]
    return meanings
