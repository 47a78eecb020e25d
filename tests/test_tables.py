"""A table of numbers reads the same however a program or a spreadsheet saved it."""

import numpy as np
import pytest
from test_stored_values import values

from deepphasecut import InputError
from deepphasecut.formats import tables

TABLE = np.random.default_rng(0).integers(-400, 900_000, (9, 10)) / 4


def text(delimiter=",", cell=str, table=TABLE):
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in table.tolist())


def labelled(corner, columns, rows):
    lines = (f"{label},{line}" for label, line in zip(rows, text().splitlines(True), strict=True))
    return ",".join(map(str, [corner, *columns])) + "\n" + "".join(lines)


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return values(path)


SAVED = {
    "plain.csv": text(),
    "numpy.txt": "# counts, 9 by 10\n" + text(" ", "{:.18e}".format),
    "aligned.dat": text("", "{:12.2f}".format),
    "excel.csv": text().replace("\n", ",,\r\n").encode("utf-8-sig") + b",,,\r\n",
    "unicode.txt": text("\t").encode("utf-16"),
    "german.csv": ("Zählrate;µs\n\n" + text(";", lambda v: str(v).replace(".", ","))).encode("cp1252"),
    "thousands.csv": text(",", '"{:,.2f}"'.format),
    "minus.tsv": text("\t", lambda v: str(v).replace("-", "−")) + "Exported on Monday\n",
    "pandas.csv": labelled("", range(10), range(9)),
    "numbered.csv": text(table=np.arange(10)[None]) + text(),
    "r.csv": labelled('""', [f'"V{n}"' for n in range(10)], [f'"{n + 1}"' for n in range(9)]),
    "coordinates.csv": labelled("y/x", np.arange(10) * 0.25 - 1, np.arange(9) * -0.5),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_table(tmp_path, name):
    np.testing.assert_array_equal(read(tmp_path / name, SAVED[name]), [TABLE])


@pytest.mark.parametrize("missing", ["", "NaN", "NA", "#N/A", "#DIV/0!"])
def test_a_missing_cell_is_nan_and_keeps_its_row(tmp_path, missing):
    found = read(tmp_path / "a.csv", text().replace(str(TABLE[0, 0]), missing))
    np.testing.assert_array_equal(found, [np.where(TABLE[0, 0] == TABLE, np.nan, TABLE)])


def test_blocks_are_frames_and_three_decimals_are_not_thousands(tmp_path):
    np.testing.assert_array_equal(
        read(tmp_path / "a.txt", text() + "\n" + text(table=-TABLE)), [TABLE, -TABLE]
    )
    small = 1 + TABLE % 900
    for cell in ("{:.3f}".format, lambda v: f"{v:.3f}".replace(".", ",")):
        np.testing.assert_array_equal(read(tmp_path / "a.txt", text("\t", cell, small)), [small])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text()[:-30], "line 9 has 7 values"),
        (text().replace(str(TABLE[0, 3]), "lost"), "line 1 holds 'lost'"),
        (text(";", "{:,}".format, TABLE.astype(int) % 2000), "decimals or for thousands"),
        (text() + "," * 9 + "\n" + text(), "line 10 has only empty cells"),
        ("a,b\n", "no table"),
        (text() * 9, "past the limit"),
    ],
)
def test_a_bad_table_is_named(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(tables, "MOST_BYTES", 5000)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.csv", content)
