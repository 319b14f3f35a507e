"""Labels in a table that resemble comments or numbers."""

import csv

import pandas as pd
import pytest

from mrftext.files import read_field, read_table
from mrftext.files.tables import read_numbered_table

STANDS = pd.DataFrame({"stand": ["1.1", "1.10", "1.2"] * 2, "height": [1.5, 2.0, 3.25, 4.0, 5.0, 6.0]})


@pytest.mark.parametrize(
    "plots", [["#1", "2", "3"], ["1", "2", "#3"], ["#1", "#2", "#3"], ["A", "#B", "#C-1"]]
)
@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("preamble", ["", "# exported in May\n", "Spring survey\n\n"])
def test_row_that_starts_with_hash_is_kept(file_writer, plots, separator, preamble):
    table = pd.DataFrame({"plot": plots, "x": [1, 2, 3], "y": 5, "seen": [1, 0, 1]})
    path = file_writer(preamble + table.to_csv(sep=separator, index=False) + "# checked, twice\n")
    pd.testing.assert_frame_equal(read_table(path), table)
    assert read_field(path, response="seen").tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("header", ["#id,habitat,soil,seen", "# id,habitat,soil,seen"])
def test_first_row_is_not_taken_for_commented_header(file_writer, header):
    table = read_table(file_writer(f"{header}\n#1,wood,clay,1\n2,bog,peat,0\n3,bog,peat,0\n"))
    assert table["id"].tolist() == ["#1", "2", "3"]


@pytest.mark.parametrize(
    "comment", ["# wet, windy, cold", "#wet, windy, cold", "# recounted,,", "#------", "# 3 of 4 plots"]
)
def test_comment_between_rows_is_skipped(file_writer, comment):
    assert read_table(file_writer(f"plot,a,b\n1,2,3\n{comment}\n4,5,6\n"))["a"].tolist() == [2, 5]


def test_bare_hash_is_label_before_tab_and_ambiguous_before_space(file_writer):
    assert read_table(file_writer("plot\tn\nA\t1\n#\t2\n"))["plot"].tolist() == ["A", "#"]
    with pytest.raises(ValueError, match="line 3 may be a comment, or a row"):
        read_table(file_writer("plot n\nA 1\n# 2\n"))


def test_truncated_row_that_starts_with_hash_raises(file_writer):
    with pytest.raises(ValueError, match="line 3 has 3 values"):
        read_table(file_writer("plot,a,b,c\n1,2,3,4\n#2,5,6\n3,5,6,7\n"))


@pytest.mark.parametrize("quoting", [csv.QUOTE_STRINGS, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ",;\t ")
def test_quoted_labels_stay_distinct_categories(file_writer, quoting, separator):
    table = read_table(file_writer(STANDS.to_csv(index=False, quoting=quoting, sep=separator)))
    pd.testing.assert_frame_equal(table, STANDS.astype({"stand": "category"}))


def test_quoted_identifiers_keep_leading_zeros(file_writer):
    assert read_table(file_writer('"county","n"\n"01001",4\n"01003",5\n'))["county"].tolist() == [
        "01001",
        "01003",
    ]


def test_unquoted_labels_stay_distinct_in_label_columns(file_writer):
    path = file_writer(STANDS.to_csv(index=False))
    assert read_table(path)["stand"].tolist() == [1.1, 1.1, 1.2] * 2
    table = read_numbered_table(path, label_columns=["Stand", "height"])
    assert table.to_dict("list") == STANDS.to_dict("list")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\tb\n" + "1,2\t7\n3,4\t8\n" * 2, ["1,2", "3,4"]),
        ("a;b\n1,2;7.5\n4,3;8\n", ["1,2", "4,3"]),
        ("a;b\nplots 1,2 and 3;7,5\n1,2;8\n", ["plots 1,2 and 3", "1,2"]),
        ('a;b\n"1,2";7,5\n"3,4";8\n', ["1,2", "3,4"]),
        ("a;b\n" + "1,2;7\n3,4;8\n" * 2, [1.2, 3.4]),
        ("a\tb\n" + "1,2\t7,1\n3,4\t8\n" * 2, [1.2, 3.4]),
        ("a\tb\n" + "1,5\t7\n2,5\t8\n" * 2, [1.5, 2.5]),
        ('a,b\n"12,5",7\n"0,25",8\n', [12.5, 0.25]),
    ],
)
def test_comma_is_decimal_mark_only_in_columns_of_numbers(file_writer, text, expected):
    assert read_table(file_writer(text))["a"].tolist()[:2] == expected
