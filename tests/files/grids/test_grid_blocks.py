"""Blank lines between grids and between rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext.files import read_field

STACK = np.random.default_rng(0).integers(2, size=(3, 4, 5))


def format_grid(grid, **options):
    return pd.DataFrame(grid).to_csv(**{"header": False, "index": False, "lineterminator": "\n"} | options)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(format_grid, STACK)),
        "\n".join(map(format_grid, STACK)).replace(",", ""),
        "\n".join(map(format_grid, STACK)).replace("\n", "\r\r\n"),
        ",,,,\n".join(map(format_grid, STACK)),
        "\n\n".join(format_grid(grid, sep=" ") for grid in STACK),
        "\n".join(format_grid(grid, header=True, index=True) for grid in STACK),
        "A,B,C,D,E\n" + "\n".join(map(format_grid, STACK)),
        "\n".join(f"# draw {k}\n{format_grid(grid)}" for k, grid in enumerate(STACK)),
        "\n".join(f"Year {k}\n{format_grid(grid)}" for k, grid in enumerate(STACK)),
        ",,,,\n".join(f"Year {k},,,,\n{format_grid(grid)}" for k, grid in enumerate(STACK)),
    ],
)
def test_equal_grids_require_grids_option(file_writer, text):
    path = file_writer(text)
    with pytest.raises(ValueError, match=r"3 grids of 4×5 separated by blank lines.*--grids"):
        read_field(path)
    assert_array_equal(read_field(path, grids="stack"), STACK)
    assert_array_equal(read_field(path, grids="merge"), np.concatenate(STACK))


@pytest.mark.parametrize("rows", [[0], [1], [4], [0, 1, 2, 3, 4, 5], [0, 2], [5]])
@pytest.mark.parametrize("header", ["", "A,B,C,D,E\n", "North field\n\n"])
def test_stray_blank_lines_are_ignored(file_writer, rows, header):
    grid = np.concatenate(STACK)[:6]
    lines = format_grid(grid).splitlines()
    text = header + "".join(line + "\n" * (1 + (k in rows)) for k, line in enumerate(lines))
    assert_array_equal(read_field(file_writer(text)), grid)


def test_stack_rejects_grids_of_different_shapes(file_writer):
    with pytest.raises(ValueError, match="first is 2×2 and the one from line 4 is 1×2"):
        read_field(file_writer("1,0\n1,1\n\n0,0\n"), grids="stack")


@pytest.mark.parametrize("grids", ["stack", "merge"])
def test_error_in_later_grid_gives_its_line(file_writer, grids):
    with pytest.raises(ValueError, match=r"7\.0 at line 5, column 2"):
        read_field(file_writer("1,0\n1,1\n\n0,0\n1,7\n"), grids=grids)


@pytest.mark.parametrize("title", ["", "North field\n", "North field, May\n", "North field,,,,\n"])
@pytest.mark.parametrize("footer", [",\n", ",,\n,\n", ";;\n", "\t\n"])
def test_title_and_short_row_of_separators_are_ignored(file_writer, title, footer):
    assert_array_equal(read_field(file_writer(title + format_grid(STACK[0]) + footer)), STACK[0])


def test_short_row_of_separators_between_rows_raises(file_writer):
    with pytest.raises(ValueError, match="line 2 has 2 values"):
        read_field(file_writer("1,0,0\n,\n1,1,0\n"))
