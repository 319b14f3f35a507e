"""Parse the text of a cell as a number, a boolean word or a missing value."""

import math
import re
from functools import lru_cache
from unicodedata import normalize

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array

# Spreadsheet programs localise #N/A, TRUE and FALSE.
_NOT_AVAILABLE_TOKENS = ("#N/A", "#NV", "#N/D", "#N/B", "#I/T", "#Н/Д")
_TRUE_TOKENS = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "sann", "sand")
_FALSE_TOKENS = ("false", "falsch", "faux", "falso", "onwaar", "falskt", "usann", "falsk")

#: The lower-case tokens that denote a missing value.
MISSING_TOKENS = ("", "na", "n/a", "<na>", "nan", "null", "<null>", *map(str.lower, _NOT_AVAILABLE_TOKENS))
#: Matches the start of a comment, but not a spreadsheet error such as #N/A, #DIV/0! or #¡VALOR!.
COMMENT_PATTERN = rf"\s*(?!(?:{'|'.join(_NOT_AVAILABLE_TOKENS)})\b)#(?![^\sa-z,;!?]+[!?])"
#: Matches the text of a cell whose formula failed. LibreOffice also writes errors such as Err:502.
SPREADSHEET_ERROR_PATTERN = re.compile(r"#[^\sa-z,;!?]+[!?]|#N/A|Err:\d+")
#: Matches a cell such as #3 or #A12, which is a label and not a comment.
HASH_LABEL_PATTERN = re.compile(r"#\S*\d\S*")
_BOOLEAN_VALUES = dict.fromkeys([*_TRUE_TOKENS, "t", "yes", "y", "present"], 1.0)
_BOOLEAN_VALUES |= dict.fromkeys([*_FALSE_TOKENS, "f", "no", "n", "absent"], 0.0)
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@lru_cache(maxsize=256)
def parse_cell(cell: str, allow_booleans: bool = True) -> float:
    """Return the value of `cell`: NaN if it is missing, and infinity if it cannot be parsed.

    With `allow_booleans`, words such as "true" and "no" are parsed as 1 and 0.

    Examples
    --------
    >>> from mrftext.files.cell_parsing import parse_cell
    >>> [parse_cell(cell) for cell in ("0,5", "Yes", "NA", "1,000")]
    [0.5, 1.0, nan, inf]
    """
    cell = normalize("NFKC", cell).strip().lower().replace("−", "-")
    if not _THOUSANDS_PATTERN.fullmatch(cell):  # "1,000" is ambiguous: 1.0 or 1000
        cell = cell.replace(",", ".")
    if _NUMBER_PATTERN.fullmatch(cell):
        return float(cell)
    if cell in MISSING_TOKENS:
        return math.nan
    return _BOOLEAN_VALUES.get(cell, math.inf) if allow_booleans else math.inf


def parse_cells(cells: Array, allow_booleans: bool = True) -> Array:
    """Apply `parse_cell` to an object array, parsing each distinct string once."""
    codes, distinct_cells = pd.factorize(cells.ravel())  # None and NaN get the code -1
    values = [parse_cell(str(cell), allow_booleans) for cell in distinct_cells]
    return np.array([*values, np.nan])[codes].reshape(cells.shape)


def is_prose(line: str) -> bool:
    """Return whether `line` resembles a title or a header, and not a data row with an invalid cell."""
    tokens = [token for token in re.split(r'[\s,;"]+', line[:1000]) if token]
    value_count = sum(not math.isinf(parse_cell(token)) for token in tokens)
    characters = "".join(tokens)
    binary_digit_count = characters.count("0") + characters.count("1")
    return 0 < len(tokens) >= 2 * value_count and 2 * binary_digit_count <= len(characters)
