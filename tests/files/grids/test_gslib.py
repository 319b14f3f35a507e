"""GSLIB and SGeMS files."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mrftext.files import read_field, read_table, read_values

FIELD = np.array([[1, 0, 0], [1, 1, 0]])
#: `FIELD` from its south-west corner.
VALUES = "1\n1\n0\n1\n0\n0\n"


@pytest.mark.parametrize(
    "header",
    [
        "3 2 1\n1\nfacies\n",
        "3 2\n1\npresent\n",
        "3 2 1 0.5 0.5 0.5 1 1 1\n1\nfacies code\n",
        "training image (3x2x1)\n1\nfacies\n",
        "SISIM Realizations\n   1    3    2    1\nvalue\n",
    ],
)
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_declared_grid_is_read_with_north_on_top(file_writer, header, line_ending):
    assert_array_equal(read_field(file_writer((header + VALUES).replace("\n", line_ending))), FIELD)


def test_undeclared_grid_requires_shape(file_writer):
    path = file_writer(f"Channels\n1\nfacies\n{VALUES}")
    with pytest.raises(ValueError, match=r"does not declare its grid.*--shape"):
        read_field(path)
    assert_array_equal(read_field(path, shape=(2, 3)), FIELD)


@pytest.mark.parametrize("sizes", ["3 2 2", "3 2 1"])
def test_layers_and_realisations_form_leading_axis(file_writer, sizes):
    path = file_writer(f"{sizes}\n1\nfacies\n{VALUES}0\n0\n0\n0\n0\n1\n")
    assert_array_equal(read_field(path), [FIELD, [[0, 0, 1], [0, 0, 0]]])


def test_variable_option_selects_column_and_codes_are_missing(file_writer):
    path = file_writer("grid (2x2x1)\n2\nfacies\nporosity\n2 0.1\n3 -9966699\n2 -1e21\n1 0.4\n")
    with pytest.raises(ValueError, match=r"--variable.*'facies', 'porosity'"):
        read_values(path)
    assert_array_equal(read_values(path, variable="porosity"), [[np.nan, 0.4], [0.1, np.nan]])
    assert_array_equal(read_field(path, variable="facies", positive=2), [[1, 0], [1, 0]])


def test_point_set_is_read_as_table(file_writer):
    path = file_writer("Wells\n3\nX\nY\nsand\n10 5 1\n20 5 0\n10 15 0\n")
    assert_array_equal(read_field(path), [[0, np.nan], [1, 0]])
    assert read_table(path).to_dict("list") == {"X": [10, 20, 10], "Y": [5, 5, 15], "sand": [1, 0, 0]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"3 3 1\n1\nfacies\n{VALUES}", {}, "has 6 values, but its grid of 1×3×3 needs 9"),
        (f"3 2 1\n1\nfacies\n{VALUES}", {"shape": (3, 2)}, "declares 2 rows and 3 columns"),
        (f"3 2 1\n1\nfacies\n{VALUES}", {"variable": "sand"}, "no unique variable 'sand'"),
        ("1 2 1\n1\nfacies\n5\n0\n", {}, "5.0 at line 4, column 1"),
        ("1,0\n1,1\n", {"variable": "sand"}, "variable applies to a GSLIB"),
    ],
)
def test_inconsistent_file_raises(file_writer, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_field(file_writer(text), **options)
