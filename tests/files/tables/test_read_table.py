"""`read_table` on delimited text, and `read_field` on tables with a line for each site."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext.files import read_field, read_table

TABLE = pd.DataFrame({"plot": ["A", "B, west", "forêt"], "°C": [12.5, np.nan, 1234.125], "n": [1, 2, 3]})
FIELD = np.array([[1, 0, 0], [1, 1, 0]], np.int8)
ROWS, COLUMNS = np.indices(FIELD.shape).reshape(2, -1)


@pytest.fixture
def table_writer(tmp_path):
    def write_table(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": True},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "lineterminator": "\r\n"},
        {"sep": " ", "na_rep": "NA"},
        {"quoting": 1},
        {"sep": " ", "na_rep": "NA", "decimal": ","},
        {"sep": "\t", "index": True, "index_label": False},
    ],
)
def test_read_table_round_trips_pandas_csv(table_writer, options, encoding):
    actual = read_table(table_writer(TABLE.to_csv(**{"index": False} | options), encoding))
    pd.testing.assert_frame_equal(actual, TABLE)


@pytest.mark.parametrize("word", ["°C", "µ", "±1", "Ø", "łąka", "湿度"])
def test_read_table_detects_utf8_in_short_file(table_writer, word):
    assert read_table(table_writer(f"x,y,{word}\n1,2,{word}\n")).to_dict("list") == {
        "x": [1],
        "y": [2],
        word: [word],
    }


@pytest.mark.parametrize(
    "text",
    [
        "Spring survey\n\nx,y\n1,3\n2,4\n",
        "Spring survey,,\n,,\nx,y,\n1,3,\n,,\n2,4,\n,,\n",
        "# by hand\n x , y \n1, 3\n#9,9\n2, 4\nCounted in May\n",
        "# x y\n1 3\n2 4\n",
        "#,x,y\n1,1,3\n2,2,4\n",
        '"x" "y"\n"1" 1 3\n"2" 2 4\n',
        "x y\n17 1 3\n4 2 4\n",
        "x,y\n1,3\n2,4\nCounted in May,\n",
    ],
)
def test_read_table_drops_titles_comments_and_row_labels(table_writer, text):
    assert read_table(table_writer(text)).to_dict("list") == {"x": [1, 2], "y": [3, 4]}


def test_trailing_separator_does_not_shift_header(table_writer):
    assert read_table(table_writer("x,y\n5,3,\n7,4,\n")).to_dict("list") == {"x": [5, 7], "y": [3, 4]}
    with pytest.raises(ValueError, match="line 1 lacks one name"):
        read_table(table_writer("plot,x,y\n1,5,3,\n2,7,4,\n"))
    assert read_table(table_writer("plot,x,y,\n1,5,3,\n2,7,4,\n"))["x"].tolist() == [5, 7]


def test_row_label_with_hash_and_space_raises_unless_quoted(table_writer):
    with pytest.raises(ValueError, match="line 2 may be a comment, or a row"):
        read_table(table_writer("plot,x\n# 1,5\nA2,6\n"))
    with pytest.raises(ValueError, match="line 3 may be a comment"):
        read_table(table_writer("plot,x\nA1,5\n# A9,9\nA2,6\n"))
    assert read_table(table_writer('plot,x\n"#1",5\n# A9, lost\nA2,6\n'))["x"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "header"),
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 values"),
        ("x;y\n1.234;2,5\n", "1.234 on line 2 may be a thousands separator"),
    ],
)
def test_read_table_rejects_malformed_table(table_writer, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(table_writer(text))


@pytest.mark.parametrize(
    "coordinates",
    [
        {"row": ROWS + 1, "col": COLUMNS + 1},
        {"Column": COLUMNS, "Row": ROWS},
        {"x": 0.1 * COLUMNS, "y": -0.1 * ROWS},
        {"POINT_Y": -ROWS, "POINT_X": COLUMNS},
        {"decimalLatitude": -ROWS, "decimalLongitude": COLUMNS},
        {"northing": 6583025 - 50 * ROWS, "easting": 412025 + 25 * COLUMNS},
        {"lon": (10 + COLUMNS / 12).round(3), "lat": (60 - ROWS / 12).round(3)},
    ],
)
def test_long_table_field_is_independent_of_row_order(table_writer, coordinates):
    table = pd.DataFrame(coordinates | {"present": np.where(FIELD.ravel(), "Y", "n")}).iloc[
        [4, 0, 5, 2, 1, 3]
    ]
    assert_array_equal(read_field(table_writer(table.to_csv())), FIELD, strict=True)
    assert_array_equal(read_field(table_writer(table[1:].to_csv(index=False))), [[1, 0, 0], [1, np.nan, 0]])


def test_long_table_accepts_custom_column_names_and_labels(table_writer):
    path = table_writer("bed,plant,state,note\n1,1,ill,\n2,1,well,torn\n1,2,-9,\n2,2,well,\n")
    field = read_field(path, coords="bed,plant", response="state", positive="ill", missing=-9)
    assert_array_equal(field, [[np.nan, 0], [1, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,v\n0,0,1\n1,0,0\n0,0,0\n", "line 2 and line 4 have duplicate coordinates"),
        ("x,y,v\n0,0,1\n1000000000,1000000000,0\n", "exceeds the limit"),
        ("x,y,v\n0,0,1\n1,0,1\n2,0,1\n1000000000,0,0\n", "check x = 1000000000 at line 5"),
        ("x,y,v\n1e308,0,1\n-1e308,0,0\n", "too large, at line 2"),
        ("x,y,v\n0,0,1\n10,0,1\n20,0,1\n30,0,1\n45,0,0\n", "45 at line 6 lies between"),
        ("x,y,v\n0,0,1\n,0,0\n", "'x' is missing at line 3"),
        ("x,y,v,w2\n0,0,1,1\n1,0,0,0\n", "name the response.*v, w2"),
        ("x,y,v\n0,0,ill\n1,0,well\n", "--positive"),
        ("x,y,v\n0,0,1\n1,0,2\n", "2.0 at line 3, column 'v'"),
    ],
)
def test_read_field_rejects_invalid_long_table(table_writer, text, message):
    with pytest.raises(ValueError, match=message):
        read_field(table_writer(text))
