"""Look up and parse a named column of a table, with errors that identify the invalid row."""

from collections.abc import Hashable
from difflib import get_close_matches
from unicodedata import normalize

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.cell_parsing import parse_cell, parse_cells
from mrftext.files.thresholding import LocatedValues

#: The exclusive bound on a coordinate's magnitude. Floats represent integers exactly only up to 9e15.
_MAX_COORDINATE = 1e15


def format_row_name(table: pd.DataFrame | pd.Series, position: int) -> str:
    """Return the name of the row at `position` for error messages, such as "row 3".

    A table from a file is indexed by "line", and one that had duplicate labels by "position".
    """
    prefix = table.index.name if table.index.name in ("line", "position") else "row"
    return f"{prefix} {table.index[position]}"


def locate_values(column: pd.Series, values: Array) -> LocatedValues:
    """Return the `values` parsed from `column`, with a formatter for the row and column of each."""
    return LocatedValues(values, lambda index: f"{format_row_name(column, index[0])}, column {column.name!r}")


def get_column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the unique column called `name`."""
    positions = find_columns(table, name)
    if len(positions) > 1:
        raise ValueError(f"{len(positions)} columns are named {name!r}; rename all but one")
    if not positions:
        raise create_missing_column_error(table, name)
    return table.iloc[:, positions[0]]


def find_columns(table: pd.DataFrame, name: Hashable) -> list[int]:
    """Return the positions of the columns called `name`, falling back to a case-insensitive match."""
    labels = list(table.columns)
    exact_matches = [k for k, label in enumerate(labels) if label == name]
    return exact_matches or [
        k for k, label in enumerate(labels) if normalise_name(label) == normalise_name(name)
    ]


def create_missing_column_error(table: pd.DataFrame, name: Hashable) -> ValueError:
    """Return the error for the absent column `name`, suggesting the most similar column name."""
    if name in table.index.names and name not in ("line", "position"):
        return ValueError(f"{name!r} is in the table's index; convert it to a column with reset_index()")
    labels = {str(label).lower(): label for label in table.columns}
    close_matches = get_close_matches(str(name).lower(), labels, 1)
    label_list = ", ".join(repr(label) for label in table.columns[:20]) + ", ..." * (table.shape[1] > 20)
    hint = f"did you mean {labels[close_matches[0]]!r}?" if close_matches else f"the columns are {label_list}"
    return ValueError(f"there is no column {name!r}: {hint}")


def parse_numeric_column(column: pd.Series, allow_booleans: bool = True) -> Array:
    """Return `column` as floats: NaN for a missing value, and infinity for a cell that cannot be parsed."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    return parse_cells(column.to_numpy(object), allow_booleans)


def parse_coordinate_column(table: pd.DataFrame, name: Hashable) -> Array:
    """Return the column `name` as floats. Raise if a value is missing, not numeric or too large."""
    column = get_column(table, name)
    values = parse_numeric_column(column, allow_booleans=False)
    is_valid = np.abs(values) < _MAX_COORDINATE
    if not is_valid.all():
        position = int(is_valid.argmin())
        reason = "too large" if np.isfinite(values[position]) else "not a number"
        cell = str(column.iloc[position])[:40]
        description = "missing" if np.isnan(values[position]) else f"{cell!r}, {reason},"
        raise ValueError(f"the coordinate {name!r} is {description} at {format_row_name(table, position)}")
    return values


def parse_response_column(
    table: pd.DataFrame, name: Hashable, positive: object, missing: float | None
) -> LocatedValues:
    """Parse the column `name`, which holds numbers, boolean words, or `positive` and one other label."""
    column = get_column(table, name)
    values = locate_values(column, parse_numeric_column(column)).mask_missing(missing).values
    if positive is not None:
        values = _encode_indicator(column, values, positive)
    elif np.isinf(values).any():
        position = int(np.isinf(values).argmax())
        remedy = (
            "set positive (--positive) to the label of state 1"
            if column.nunique() == 2
            else "write NA for a missing value"
        )
        raise ValueError(
            f"{str(column.iloc[position])[:40]!r} at {format_row_name(table, position)}, column {name!r} "
            f"is not a number, true/false, yes/no or NA; {remedy}"
        )
    return locate_values(column, values)


def normalise_name(name: Hashable) -> str:
    """Return `name` in NFKC form, case-folded and without leading or trailing whitespace."""
    return normalize("NFKC", str(name)).strip().casefold()


def _encode_indicator(column: pd.Series, values: Array, positive: object) -> Array:
    """Return 1 for the label `positive` and 0 for the other. Raise on a third label, which may be a typo."""
    is_observed = ~np.isnan(values)
    positive_value = parse_cell(str(positive))
    labels = column.astype(str).str.strip().to_numpy()
    is_positive = values == positive_value if np.isfinite(positive_value) else labels == str(positive).strip()
    is_negative = is_observed & ~is_positive
    # Unparsed labels are compared as strings; parsed ones, such as "No" and "no", by value.
    is_unparsed = is_negative & np.isinf(values)
    if len(set(labels[is_unparsed])) + len(np.unique(values[is_negative & ~is_unparsed])) > 1:
        raise ValueError(
            f"the column {column.name!r} must contain {positive!r} and one other label, "
            f"but it contains {', '.join(map(repr, sorted(set(labels[is_observed]))[:6]))}"
        )
    return np.where(is_observed, is_positive, np.nan)
