"""A long table gives the same result whether pandas parses its numbers or it is split into cells."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext.files import read_field
from mrftext.files.delimited import sampling, split_text
from mrftext.files.tables import parse_table, read_numbered_table
from mrftext.files.tables.large_tables import parse_large_table

ROW_COUNT = 120
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "plot": [f"P{index}" for index in range(ROW_COUNT)],
        "x": np.arange(ROW_COUNT) % 10,
        "y": np.arange(ROW_COUNT) // 10,
        "habitat": RNG.choice(["wood", "wet, peaty", "forêt"], ROW_COUNT),
        "seen": RNG.random(ROW_COUNT) < 0.5,
        "stand": RNG.choice(["A", "1.10"], ROW_COUNT),
        "height": np.where(RNG.random(ROW_COUNT) < 0.1, np.nan, RNG.normal(size=ROW_COUNT)),
    }
)


@pytest.fixture(autouse=True)
def reduce_sample(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_LINE_COUNT", 20)
    monkeypatch.setattr(sampling, "MIN_SAMPLE_MULTIPLE", 4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": True},
        {"quoting": csv.QUOTE_STRINGS},
        {"quoting": csv.QUOTE_ALL},
        {"sep": ";", "decimal": ",", "lineterminator": "\r\n"},
        {"sep": "\t", "na_rep": "#N/A"},
        {"sep": " ", "na_rep": "NA", "index": True, "index_label": False},
    ],
)
def test_regular_table_is_parsed_from_sample(options):
    text = f"Spring survey\n\n{TABLE.to_csv(**{'index': False} | options)}\nCounted in May\n"
    table = parse_large_table(sampling.sample_text(text, has_header=True), None)
    assert table.index.tolist() == list(range(4, 4 + ROW_COUNT))
    expected = TABLE.astype({"seen": str})
    pd.testing.assert_frame_equal(table.reset_index(drop=True), expected, check_exact=True)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
@pytest.mark.parametrize("chunk_length", [1, 100, 2**18])
def test_blank_lines_and_comments_are_skipped_without_splitting(monkeypatch, line_ending, chunk_length):
    monkeypatch.setattr(sampling, "_CHUNK_LENGTH", chunk_length)
    expected = TABLE.astype({"seen": str}).replace({"P70": "#70"})
    lines = expected.to_csv(index=False).splitlines()
    skipped_lines = {5: "", 50: "# forêt", 51: "", 52: "  ", 90: " # recounted", 120: ""}
    for index, line in skipped_lines.items():
        lines.insert(index, line)
    expected.index = pd.Index([k + 1 for k in range(1, len(lines)) if k not in skipped_lines], name="line")
    sample = sampling.sample_text(line_ending.join(lines), has_header=True)
    pd.testing.assert_frame_equal(parse_large_table(sample, None), expected, check_exact=True)


def test_quoted_numbers_stay_distinct_categories():
    expected = pd.DataFrame({"stand": ["1.1", "1.10"] * 60, "n": range(120)}).astype({"stand": "category"})
    sample = sampling.sample_text(expected.to_csv(index=False, quoting=csv.QUOTE_STRINGS), has_header=True)
    pd.testing.assert_frame_equal(parse_large_table(sample, None).reset_index(drop=True), expected)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "# recounted",
        " \r",
        "\t",
        '# 5" pots',
        "# recounted\rR,1,wood,,2.5",
        'Q,1,"two\n\n# lines\nmore",,2.5',
        'Q,1,"two\n# lines",,2.5',
        "#7,1,wood,,2.5",
        "# 7,1,wood,,2.5",
        ",,,,",
        "NA,NA,NA,NA,NA",
        "Q,1,wood,",
        "Q,1,wood,,2.5,9",
        'Q,1,"a,b",',
        'Q,1,"two\nlines",,2.5',
        'Q,1,"open,,2.5',
        'Q,1, "wood",,2.5',
        ' "Q",1,wood,,2.5',
        " Q , 1 , wood ,, 2.5 ",
        "e\u0301,1,e\u0301,,2.5",
        "null,1,n/A,,<na>",
        "Q,<5,wood,,2.5",
        "Q,1.5,wood,,inf",
        "Q,,wood,torn,2.5",
        'Q,1,wood,"07",2.5',
        "Q,1,wood,7,2.5",
        'Q,1,wood,,"2,5"',
        "Q,TRUE,wood,,2.5",
        "Q,1,wood,,2.5\rR,1,wood,,2.5",
        "Q,1e400,wood,,-0.0",
    ],
)
@pytest.mark.parametrize("separator", ", ")
def test_irregular_line_outside_sample_gives_same_result(file_writer, line, separator):
    lines = ["plot,n,habitat,note,height", *(f"P{k},{k},wood,,{k}.5" for k in range(ROW_COUNT))]
    lines.insert(ROW_COUNT // 2, line)
    text = "\n".join(lines)
    if separator == " ":
        text = text.replace(",,", ",NA,").replace(",", " ")
    try:
        expected = parse_table(split_text(text, has_header=True))
    except ValueError as error:
        message = str(error)
    else:
        pd.testing.assert_frame_equal(read_numbered_table(file_writer(text)), expected, check_exact=True)
        return
    with pytest.raises(ValueError, match="line 61") as error_info:
        read_numbered_table(file_writer(text))
    assert str(error_info.value).endswith(message)


@pytest.mark.parametrize(("header", "options"), [(True, {}), (False, {"coords": "x,y"})])
def test_read_field_parses_large_table(file_writer, header, options):
    path = file_writer(TABLE[["x", "y", "seen"]].astype(int).to_csv(index=False, header=header))
    assert_array_equal(read_field(path, **options), TABLE["seen"].to_numpy().reshape(-1, 10)[::-1])
