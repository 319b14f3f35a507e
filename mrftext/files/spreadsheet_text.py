"""Escape a CSV cell, so that a spreadsheet imports it as text and does not evaluate it."""

import re

#: A formula, or a leading apostrophe, which a reader could not distinguish from the escape.
_FORMULA_OR_APOSTROPHE = re.compile(r"\s*[=+\-@]|'")
#: Anything that a spreadsheet may convert to a formula, a number, a boolean or a date.
_CONVERTIBLE_TEXT = re.compile(
    r"(?i)[\W\d]|(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/. ]*\d[-/., \d]*$"
)
#: In some locales a semicolon is the delimiter, so the text after it starts a new cell.
_SEMICOLON_BEFORE_FORMULA = re.compile(r';(?=[ "]*[-=+@])')


def escape_spreadsheet_text(text: str, *, is_reversible: bool = False) -> str:
    """Return `text` with an apostrophe before anything that a spreadsheet would evaluate.

    Parameters
    ----------
    text : str
        The contents of one cell.
    is_reversible : bool
        If true, escape only a leading formula or apostrophe, so that ``removeprefix("'")`` restores `text`.
        Use this for a file that a program reads back. If false, also escape a number, a boolean, a date,
        and a formula after a semicolon.

    Returns
    -------
    str

    Examples
    --------
    >>> from mrftext.files.spreadsheet_text import escape_spreadsheet_text
    >>> [escape_spreadsheet_text(text) for text in ["=1+1", "007", "Ada"]]
    ["'=1+1", "'007", 'Ada']
    >>> [escape_spreadsheet_text(text, is_reversible=True) for text in ["=1+1", "007", "Ada"]]
    ["'=1+1", '007', 'Ada']
    """
    if is_reversible:
        pattern = _FORMULA_OR_APOSTROPHE
    else:
        pattern = _CONVERTIBLE_TEXT
        text = _SEMICOLON_BEFORE_FORMULA.sub(";'", text)
    return f"'{text}" if pattern.match(text) else text
