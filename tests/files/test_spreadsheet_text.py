"""Escaping of CSV cells for spreadsheets."""

import pytest

from mrftext.files.spreadsheet_text import escape_spreadsheet_text


@pytest.mark.parametrize("is_reversible", [False, True])
@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "'quoted"])
def test_formula_or_apostrophe_is_escaped(text, is_reversible):
    assert escape_spreadsheet_text(text, is_reversible=is_reversible) == f"'{text}"


@pytest.mark.parametrize("is_reversible", [False, True])
@pytest.mark.parametrize("text", ["", "Åse", "May Li", "O'Neil", "beta=-1", "a;b"])
def test_plain_text_is_unchanged(text, is_reversible):
    assert escape_spreadsheet_text(text, is_reversible=is_reversible) == text


@pytest.mark.parametrize(
    ("text", "expected"), [("0.40", "'0.40"), ("TRUE", "'TRUE"), ("Mar 1", "'Mar 1"), ("a;=1", "a;'=1")]
)
def test_convertible_text_is_escaped_unless_reversible(text, expected):
    assert escape_spreadsheet_text(text) == expected
    assert escape_spreadsheet_text(text, is_reversible=True) == text
