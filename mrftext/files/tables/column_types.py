"""Decide whether a column holds numbers or labels, from its distinct cells and from the table's style."""

import re
from collections.abc import Collection
from functools import cache
from itertools import product
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.cell_parsing import MISSING_TOKENS
from mrftext.files.decimal_commas import convert_decimal_commas, has_decimal_commas

#: Matches a number with any decimal mark and thousands separators.
_NUMBER_PATTERN = re.compile(r"[+-]?([\d.,]*\d[\d.,]*(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
#: Matches two positive integers, which may be a list and not a fraction.
_INTEGER_PAIR_PATTERN = re.compile(r"([1-9]\d*),([1-9]\d?)")


class TextColumn(NamedTuple):
    """An unparsed column, whose row i holds ``cells[codes[i]]``.

    Attributes
    ----------
    codes : ndarray of int
        An index into `cells` for each row.
    cells : ndarray of object
        Normalised strings.
    is_missing : ndarray of bool
        The mask of the elements of `cells` that denote a missing value.
    is_quoted : bool
        Whether the file marks every observed cell as text.
    is_label : bool
        Whether the caller will use the column as categories.
    """

    codes: Array
    cells: Array
    is_missing: Array
    is_quoted: bool = False
    is_label: bool = False

    def get_observed_cells(self) -> Array:
        """Return the elements of `cells` that are not missing."""
        return self.cells[~self.is_missing]

    def has_repeats(self) -> bool:
        """Return whether the average cell occurs at least twice, as a category does."""
        return 2 * len(self.cells) <= len(self.codes)

    def resembles_numbers(self) -> bool:
        """Return whether every observed cell is spelled as a number."""
        cell_flags = zip(self.cells, self.is_missing)
        return all(is_missing or _NUMBER_PATTERN.fullmatch(cell) for cell, is_missing in cell_flags)


class NumberStyle(NamedTuple):
    """How a table writes numbers.

    Attributes
    ----------
    comma_role : {"decimal", "list", None}
        Whether a cell such as 1,2 is a number or a label. None if there is no such cell.
    has_unquoted_numbers : bool
        Whether quoting distinguishes labels from numbers. Some programs quote every cell.
    """

    comma_role: str | None
    has_unquoted_numbers: bool


@cache
def get_missing_spellings() -> frozenset[str]:
    """Return `MISSING_TOKENS` in every combination of upper and lower case."""
    return frozenset(
        "".join(letters) for token in MISSING_TOKENS for letters in product(*zip(token, token.upper()))
    )


def normalise_cells(cells: Array) -> Array:
    """Return `cells` in Unicode NFC form, without leading or trailing whitespace."""
    return np.array([normalize("NFC", cell.strip()) for cell in cells], object)


def create_text_column(codes: Array, cells: Array) -> TextColumn:
    """Return the column whose row i holds ``cells[codes[i]]``."""
    cells = normalise_cells(cells)
    missing_spellings = get_missing_spellings()
    return TextColumn(codes, cells, np.array([cell in missing_spellings for cell in cells], bool))


def detect_number_style(columns: Collection[TextColumn], separator: str) -> NumberStyle:
    """Return the style of the columns that resemble numbers."""
    numeric_columns = [
        column for column in columns if not column.is_missing.all() and column.resembles_numbers()
    ]
    unquoted_columns = [column for column in numeric_columns if not column.is_quoted]
    return NumberStyle(
        _detect_comma_role(unquoted_columns or numeric_columns, separator), bool(unquoted_columns)
    )


def _detect_comma_role(columns: list[TextColumn], separator: str) -> str | None:
    """Return the `comma_role` of columns that resemble numbers."""
    comma_columns = [column for column in columns if has_decimal_commas(column.cells)]
    if not comma_columns:
        return None
    cells = [cell for column in comma_columns for cell in column.get_observed_cells() if not cell.isdecimal()]
    pairs = [
        (int(match[1]), int(match[2])) for cell in cells if (match := _INTEGER_PAIR_PATTERN.fullmatch(cell))
    ]
    if len(pairs) < len(cells):
        return "decimal"
    # A point that is not followed by three digits is not a thousands separator, so it is the decimal mark.
    if any(re.fullmatch(r"[+-]?\d+\.(\d\d?|\d{4,})", cell) for column in columns for cell in column.cells):
        return "list"
    are_lists = (
        separator != ";"  # spreadsheets write semicolons where the decimal mark is a comma
        and all(column.has_repeats() for column in comma_columns)
        and all(first < second for first, second in pairs)
        and not all(second in (5, 25, 75) for _, second in pairs)
    )
    return "list" if are_lists else "decimal"


def parse_column(column: TextColumn, style: NumberStyle, line_numbers: Array) -> Any:
    """Return a column as integers or floats, as strings, or as categories if its labels resemble numbers."""
    if not column.resembles_numbers():
        return _create_strings(column)
    if (column.is_quoted and style.has_unquoted_numbers) or (
        style.comma_role == "list" and has_decimal_commas(column.cells)
    ):
        # Strings that resemble numbers are parsed when used as a covariate, whereas categories are not.
        return _create_categories(column) if column.has_repeats() else _create_strings(column)
    # Missing values are masked afterwards, because a column without any must keep its integer dtype.
    cells = np.where(column.is_missing, "0", column.cells)
    if style.comma_role == "decimal":
        cells = convert_decimal_commas(cells, lambda code: line_numbers[(column.codes == code).argmax()])
    values = np.asarray(pd.to_numeric(cells, errors="coerce"))
    if pd.isna(values).any():
        return _create_strings(column)
    if column.is_quoted or column.is_label:
        spelling_count = len(set(column.get_observed_cells()))
        if len(np.unique(values[~column.is_missing])) < spelling_count:
            return _create_categories(column)
    if column.is_missing.any() and column.is_missing[column.codes].any():
        values = np.where(column.is_missing, np.nan, values)
    return values[column.codes]


def _create_strings(column: TextColumn) -> Any:
    """Return the column as strings, with NaN for a missing value."""
    return pd.array(np.where(column.is_missing, np.nan, column.cells), dtype="str").take(column.codes)


def _create_categories(column: TextColumn) -> Any:
    """Return the column as categories of strings, with NaN for a missing value."""
    return pd.Categorical(np.where(column.is_missing, np.nan, column.cells)).take(column.codes)
