"""`read_field` on text grids."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext import files
from mrftext.files import read_field

FIELD = np.array([[1, 0, 0], [1, 1, 0]], dtype=np.int8)
INCOMPLETE_FIELD = np.array([[1, np.nan, 0], [1, 1, np.nan]])


@pytest.fixture
def field_reader(tmp_path):
    """A function that writes text or bytes to a file, and calls `read_field` on it."""

    def read_contents(contents, threshold=None, **options):
        path = tmp_path / "field"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_field(path, threshold=threshold, **options)

    return read_contents


@pytest.mark.parametrize(
    "text",
    [
        "1,0,0\n1,1,0",
        "1; 0; 0\r\n1; 1; 0\r\n",
        "1\t0\t0\r1\t1\t0\r",
        "  1   -1  -1 \n +1  1 -1\n",
        "100\n110\n",
        "# Blåbær, 2009\n\n1.0,0.0,0e0\n\n1.000e+00,1,0\n",
        "1,0;0,0;0,0\n1,0;1,0;0,0\n",
        "TRUE,false,F\nyes,Y,No\n",
        '"","V1","V2","V3"\n"1",1,0,0\n"2",1,1,0\n',
        '"V1" "V2" "V3"\n"1" 1 0 0\n"2" 1 1 0\n',
        "V1,V2,V3\n1,0,0\n1,1,0\n",
        ",0,1,2\n0,1,0,0\n1,1,1,0\n",
        "0,1,2\n1,0,0\n1,1,0\n",
        "row,0,1,2\n0,1,0,0\n1,1,1,0\n",
        ",10,20,30\n7.5,1,0,0\n2.5,1,1,0\n",
        "My map\n1 0 0\n1 1 0\nSource: our own count\n",
        "Field 7,,\n,,\n1,0,0\n1,1,0\n,,\n",
        "sep=;\n1;0;0\n1;1;0\n",
        "V1,V2,V3,\n1,0,0,\n1,1,0,\n",
        "1,0,0\n#0,0,0\n1,1,0\n",
        "north,1,0,0\nsouth,1,1,0\n",
        "WAHR;FALSCH;FALSCH\nWAHR;WAHR;FALSCH\n",
        "VRAI;FAUX;FAUX\nVERDADERO;VERDADERO;FALSO\n",
        "1,0 0,0 0,0\n1,0 1,0 0,0\n",
        "Field 3;;\n1;0;0\n1;1;0\nSource: our own count;;\n",
        "north,1,0,0\nsouth,1,1,0\n,,,\nCounted in May,,,\n,,,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_dialects_parse_to_same_field(field_reader, text, encoding):
    assert_array_equal(field_reader(text.encode(encoding)), FIELD, strict=True)


@pytest.mark.parametrize("text", ["1,,0\n1,1,\n", "1 NA 0\n1 1 nan", "1\t\t0\n1\t1\t#N/A"])
def test_missing_cells_parse_to_nan(field_reader, text):
    assert_array_equal(field_reader(text), INCOMPLETE_FIELD, strict=True)


@pytest.mark.parametrize("missing_token", ["#N/A", "#NV", "#N/D", "#Н/Д", "<Null>"])
def test_leading_missing_token_is_not_parsed_as_comment(field_reader, missing_token):
    assert_array_equal(field_reader(f"1;0\n{missing_token};1\n0;0\n"), [[1, 0], [np.nan, 1], [0, 0]])


def test_label_only_last_row_is_not_parsed_as_footnote(field_reader):
    assert_array_equal(
        field_reader("bed one,1,0\nbed two,0,1\nbed six,,\n"), [[1, 0], [0, 1], [np.nan, np.nan]]
    )


@pytest.mark.parametrize("code", ["-99", "9999", "-3.4028235e38"])
def test_missing_option_accepts_code_from_error_message(field_reader, code):
    text = f"3,{code},0\n1,2,{code}\n"
    with pytest.raises(ValueError, match="looks like a missing-value code") as error_info:
        field_reader(text, threshold=0)
    reported_code = str(error_info.value).partition(": ")[2].split()[0]
    assert_array_equal(field_reader(text, threshold=0, missing=float(reported_code)), INCOMPLETE_FIELD)


@pytest.mark.parametrize(("header", "index"), list(itertools.product([True, False], repeat=2)))
@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("sep", ",;\t ")
def test_read_field_parses_pandas_csv(field_reader, header, index, dtype, sep):
    x = np.random.default_rng(1).integers(2, size=(5, 4))
    assert_array_equal(
        field_reader(pd.DataFrame(x.astype(dtype)).to_csv(sep=sep, header=header, index=index)), x
    )


def test_threshold_is_strict_and_ignores_labels_and_missing_values(field_reader):
    assert_array_equal(field_reader(",0,1,2\n0,7,,2\n1,2.5,3,NA\n", threshold=2), INCOMPLETE_FIELD)


@pytest.mark.parametrize(
    ("text", "threshold", "message"),
    [
        ("# counts\n1,0,0\n1,3,0\n", None, "3.0 at line 3, column 2.*threshold"),
        ("1,0,1\n1,-1,1\n", None, "-1 at line 2, column 2 and 0 at line 1, column 2"),
        ("1,0,0\n1,l,0\n", None, "'l' at line 2, column 2"),
        ("#DIV/0!,0\n1,1\n1,0\n", None, "'#DIV/0!' at line 1, column 1"),
        ("1;1\n#¡VALOR!;0\n1;0\n", None, "'#¡VALOR!' at line 2, column 1"),
        (",A,B,Total\nr,0,2,2\ns,3,0,3\n", 0, "'Total' holds a summary"),
        (",A,B\nr,0,2\ns,3,0\nGrand Total,3,2\n", 0, "'Grand Total' holds a summary"),
        ("maybe,yes\nno,yes\n", None, "'maybe' at line 1, column 1"),
        ("?,?,?\n1,1,0\n", None, "'.' at line 1, column 1"),
        ("1,000;0\n1;1\n", 5, "'1,000' at line 1"),
        ("1,0,0\n1,1\n1,1,0\n", None, "line 2 has 2 values"),
        ("2009\n0 1 1\n1 0 1\n", None, "line 1 has 1 value but.*title"),
        ("1,2,1\n2,0,1\n", None, "the levels are 0, 1, 2; give a threshold"),
        ("3,-9999\n0,2\n", 0, "-9999 at line 1, column 2 looks like a missing-value code.*--missing"),
        ('1,0\n"1,1\n0,0\n', None, "line 2 has a quotation mark"),
        ("0,1\n1,1\n0,0\n", None, "labels or values"),
        (",0,1\n0,1,1\n1,0,0\n", None, "labels or values"),
        ("0,1,2\n4,0,3\n", 1, "labels or values"),
        ("0,5,3\n1,0,4\n2,0,0\n", 1, "first column"),
        ("12\n34\n", 20, "one number or a row of digits"),
        ("1,0,\n1,1,\n", None, "column 3 is empty"),
        ("1,0\n,\n1,1\n", None, "line 2 has only empty"),
        ("a,b,c\n1,1,1\n1,2,1\n2,1,0\n2,2,0\n", None, "list of sites.*--layout"),
        ("1,1,0\n1,2,1\n2,1,1\n2,2,0\n", 0, "list of sites.*row, column and value, unless coords"),
        ("\n# nothing\n", None, "no values"),
        ("", None, "no values"),
        (b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01", None, "corrupt"),
        (b"\x7fELF\x02\x01\x00\x00", None, "format is not recognised"),
        (b"\x89PNG\r\n\x1a\n\x00", None, "corrupt"),
        (b"\x93NUMPY\x01", None, "corrupt"),
    ],
)
def test_read_field_rejects_invalid_or_ambiguous_file(field_reader, text, threshold, message):
    with pytest.raises(ValueError, match=message):
        field_reader(text, threshold=threshold)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0,1\n1,1\n0,0\n", {"labels": "none"}, [[0, 1], [1, 1], [0, 0]]),
        ("0,1\n1,1\n0,0\n", {"labels": "top"}, [[1, 1], [0, 0]]),
        (",0,1\n0,1,1\n1,0,0\n", {"labels": "both"}, [[1, 1], [0, 0]]),
        ("0,5,3\n1,0,4\n2,0,0\n", {"labels": "left", "threshold": 3}, [[1, 0], [0, 1], [0, 0]]),
        ("1,0,\n1,1,\n", {"blank": "skip"}, [[1, 0], [1, 1]]),
        ("1,0\n,\n1,1\n", {"blank": "unobserved"}, [[1, 0], [np.nan, np.nan], [1, 1]]),
        ("1,-1,0\n1,1,-1\n", {"missing": -1}, INCOMPLETE_FIELD),
        ("3,-9999,0\n1,2,-9999\n", {"missing": -9999, "threshold": 0}, INCOMPLETE_FIELD),
        ("-999,-700\n-20,5\n", {"threshold": -100}, [[0, 0], [1, 1]]),
        ("1,1,0\n1,2,1\n2,1,1\n2,2,1\n", {"layout": "table"}, [[0, 1], [1, 1]]),
        ("1 1 1\n2 1 1\n3 1 0\n1 2 1\n2 2 0\n3 2 0\n", {"coords": "x,y"}, FIELD),
        (
            "1,1,0\n1,2,1\n2,1,1\n2,2,1\n",
            {"layout": "grid", "threshold": 1},
            [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]],
        ),
    ],
)
def test_options_resolve_ambiguous_file(field_reader, text, options, expected):
    assert_array_equal(field_reader(text, **options), expected)


def test_read_field_enforces_max_text_bytes(field_reader, monkeypatch):
    monkeypatch.setattr(files.limits, "MAX_TEXT_BYTES", 5)
    with pytest.raises(ValueError, match="7 bytes exceed the limit"):
        field_reader("1,0\n1,1")
