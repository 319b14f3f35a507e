"""The option `shape` on a single column or row of text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext.files import read_field, read_values


@pytest.mark.parametrize(
    "values",
    [[0, 1, 1, 0, 0, 1], [10, 11, 10, 25, 11, 10], [0.25, -1.5, 2.125, 3.5, 0.5, 1.0], [0, 1, 2, 3, 4, 5]],
)
@pytest.mark.parametrize(
    "options",
    [
        {"header": False, "index": False},
        {"header": False, "index": False, "sep": ";", "decimal": ","},
        {"header": False, "index": False, "lineterminator": " "},
        {"header": False, "index": False, "lineterminator": "\n\n"},
        {"index": False},
        {"index": True},
    ],
)
def test_column_is_reshaped_in_row_major_order(file_writer, values, options):
    path = file_writer(pd.Series(values, name="reading").to_csv(**options))
    assert_array_equal(read_values(path, shape=(2, 3)), np.reshape(values, (2, 3)))


def test_title_and_empty_row_above_column_are_ignored(file_writer):
    assert read_field(file_writer('Exercise data\n""\n0\n1\n1\n1\n'), shape=(2, 2)).tolist() == [
        [0, 1],
        [1, 1],
    ]


def test_columns_separated_by_blank_lines_form_stack(file_writer):
    path = file_writer("0\n1\n1\n1\n\n1\n0\n0\n0\n")
    assert read_field(path, shape=(2, 2), grids="stack").tolist() == [[[0, 1], [1, 1]], [[1, 0], [0, 0]]]
    assert read_field(path, shape=(2, 4)).tolist() == [[0, 1, 1, 1], [1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("1\n0\n1\n", (2, 2), "needs 4 values, but the file has 3"),
        ("0\n0\n1\n", (2, 2), "needs 4 values, but the file has 3"),
        ("1,0,0\n1,1,0\n", (3, 2), "single column or row of values, but the file has 2×3"),
        ("1\n0\n7\n1\n", (2, 2), "7.0 at line 3, column 1"),
        ("1\n0\n", (2, -1), "positive integers"),
        ("1\n0\n", "2x1", "positive integers"),
    ],
)
def test_invalid_shape_raises(file_writer, text, shape, message):
    with pytest.raises(ValueError, match=message):
        read_field(file_writer(text), shape=shape)
