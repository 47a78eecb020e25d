"""Tables of numbers in text, with a row of pixels to a line."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import charset_normalizer
import numpy as np

from deepphasecut.formats.axes import SHORTEST_SIDE
from deepphasecut.formats.frames import Source, Stack, Stated, stack_of

MOST_BYTES = 2**27
Rows = dict[int, list[str]]
"""The cells of each line, by its number."""
_ERROR = r"#(N/A|[A-Z/0]+[!?])"
"""What a spreadsheet shows for a formula that failed."""
_MISSING = re.compile(rf"|-?nan|na|n/a|null|{_ERROR}", re.IGNORECASE)
_COMMENT = re.compile(rf"\s*(?!{_ERROR})[#%]")
_NUMERIC = re.compile(r"[-+]?([.,]?\d[\d.,' ]*(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_WITH_DECIMAL = {
    mark: re.compile(
        rf"[-+]?((\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?|inf)", re.IGNORECASE
    )
    for mark, group in (".,", ",.")
}


@contextmanager
def open_table(source: Source, dataset: str | None) -> Iterator[Stack]:
    with source.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise ValueError(f"it is past the limit of {MOST_BYTES:,} bytes for text. Save it as .npy or TIFF")
    text = unicodedata.normalize("NFKC", str(charset_normalizer.from_bytes(data).best() or ""))
    rows, delimiter = _rows(text.replace("−", "-").splitlines())
    rows = _without_labels(_rectangle(rows))
    values = _values(rows, delimiter)
    # Equal blocks between empty lines are frames.
    runs = itertools.groupby(number - place for place, number in enumerate(rows))
    height, *others = {len(list(run)) for _, run in runs}
    if not others and SHORTEST_SIDE <= height < len(values):
        values = values.reshape(-1, height, values.shape[1])
    yield replace(stack_of(values), stated=Stated(last_axis="columns"))


def _rows(lines: list[str]) -> tuple[Rows, str]:
    """Return the lines from the first of numbers to the last, and what separates their cells."""
    kept = {n: line for n, line in enumerate(lines, 1) if line.strip(' \t,;|"') and not _COMMENT.match(line)}
    middle = list(kept.values())[len(kept) // 2].strip() if kept else ""
    delimiter = next((mark for mark in ";|\t," if mark in middle), " ")
    rows = {}
    for number, line in kept.items():
        (cells,) = csv.reader(
            [line.strip() if delimiter == " " else line], delimiter=delimiter, skipinitialspace=True
        )
        rows[number] = [cell.strip() for cell in cells]
    width = len(rows[list(rows)[len(rows) // 2]]) if rows else 0

    def of_numbers(cells: list[str]) -> bool:
        numbers = sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells)
        return 2 * numbers > width or numbers == sum(map(bool, cells))

    first, last = (next((n for n in order if of_numbers(rows[n])), 0) for order in (rows, reversed(rows)))
    if not first:
        raise ValueError("it holds no table of numbers")
    for number in range(first, last):
        if delimiter in lines[number].strip(" ") and not lines[number].strip(' \t,;|"'):
            raise ValueError(
                f"line {number + 1} has only empty cells. Write NaN for missing pixels, or delete the line"
            )
    return {number: cells for number, cells in rows.items() if first <= number <= last}, delimiter


def _rectangle(rows: Rows) -> Rows:
    """Drop the empty columns that a spreadsheet leaves on either side."""
    filled = [place for place, cells in enumerate(itertools.zip_longest(*rows.values())) if any(cells)]
    for number, cells in rows.items():
        if len(cells) <= filled[-1]:
            longest = max(rows, key=lambda other: len(rows[other]))
            raise ValueError(
                f"line {number} has {len(cells)} values, and line {longest} has {filled[-1] + 1}"
            )
    return {number: cells[filled[0] : filled[-1] + 1] for number, cells in rows.items()}


def _without_labels(rows: Rows) -> Rows:
    """Drop a first row and a first column that name or number the others."""
    (number, top), *below = rows.items()
    side = [cells[0] for _, cells in below]
    coordinates = not _NUMERIC.fullmatch(top[0]) and _are_steps(top[1:])
    numbered = coordinates or _are_steps(side) or (any(side) and not any(map(_NUMERIC.fullmatch, side)))
    header = coordinates or _are_steps(top)
    return {n: cells[int(numbered) :] for n, cells in rows.items() if not (header and n == number)}


def _are_steps(cells: list[str]) -> bool:
    """Tell whether cells rise or fall evenly, as no row of a pattern does."""
    try:
        steps = np.diff(np.array([cell.replace(",", ".") for cell in cells], float))
    except ValueError:
        return False
    return len(steps) >= SHORTEST_SIDE - 2 and steps[0] != 0 and np.allclose(steps, steps[0], 0.02, 0)


def _values(rows: Rows, delimiter: str) -> np.ndarray:
    distinct = {cell for cells in rows.values() for cell in cells if not _MISSING.fullmatch(cell)}
    misfits = {
        mark: {cell for cell in distinct if not (form.fullmatch(cell) and _NUMERIC.fullmatch(cell))}
        for mark, form in _WITH_DECIMAL.items()
    }
    mark = min(misfits, key=lambda mark: len(misfits[mark]))
    if misfits[mark]:
        raise ValueError(f"{_first_of(misfits[mark], rows)}, which is not a number")
    if not any(misfits.values()):
        marked = {cell for cell in distinct if "," in cell or ("." in cell and delimiter in ";\t")}
        if marked and marked != distinct:
            raise ValueError(
                f"{_first_of(marked, rows)}, whose mark may be for decimals or for thousands. "
                "Save it without separators of thousands, and with as many decimals in every cell"
            )
        mark = "," if any("," in cell for cell in marked) else "."
    plain = str.maketrans({**dict.fromkeys(".,' "), mark: "."})
    numbers = {cell: float(cell.translate(plain)) for cell in distinct}
    return np.array([[numbers.get(cell, np.nan) for cell in cells] for cells in rows.values()])


def _first_of(wanted: set[str], rows: Rows) -> str:
    return next(
        f"line {n} holds {cell[:40]!r}" for n, cells in rows.items() for cell in cells if cell in wanted
    )
