"""CSV that a spreadsheet opens as text and numbers, never as formulas."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain


def csv_lines(
    header: Sequence[str], rows: Iterable[Sequence[object]], decimal_comma: bool = False
) -> Iterator[bytes]:
    """Where a comma is the decimal sign, spreadsheets expect semicolons between the columns."""
    yield b"\xef\xbb\xbf"  # Without this mark, Excel does not read UTF-8.
    for row in chain([header], rows):
        line = io.StringIO()
        cells = [
            _with_comma(cell) if decimal_comma and isinstance(cell, float) else _inert(cell)
            for cell in row
        ]
        csv.writer(line, delimiter=";" if decimal_comma else ",").writerow(cells)
        yield line.getvalue().encode("utf-8", "backslashreplace")


def _with_comma(number: float) -> str:
    return str(number).replace(".", ",")


def _inert(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
