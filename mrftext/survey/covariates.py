"""Parse a column as numeric or categorical, and reject data-entry errors that would change a fit."""

import re
from unicodedata import normalize

import numpy as np
import pandas as pd

from mrftext.files.cell_parsing import parse_cell
from mrftext.files.columns import format_row_name, get_column, locate_values, parse_numeric_column

#: The maximum number of levels of a categorical term. A column with more is an identifier or misparsed.
MAX_LEVEL_COUNT = 200


def parse_covariate(table: pd.DataFrame, name: str, is_categorical: bool, missing: float | None) -> pd.Series:
    """Return a column as floats or as categories. `is_categorical` is true if the formula has C(name)."""
    column = get_column(table, name).infer_objects()
    if not is_categorical and column.dtype.kind in "mM":
        raise ValueError(
            f"the column {name!r} contains dates or times; convert them to numbers, or write C({name})"
        )
    if not is_categorical and (column.dtype.kind in "biuf" or _is_mostly_numeric(column)):
        return _parse_numeric_covariate(column, name, missing)

    categories = column.astype("category").cat.remove_unused_categories()
    missing_levels = [
        level
        for level in categories.cat.categories
        if parse_cell(str(level), allow_booleans=False) == missing or not str(level).strip()
    ]
    categories = categories.cat.remove_categories(missing_levels)
    levels = categories.cat.categories
    if len(levels) > MAX_LEVEL_COUNT:
        raise ValueError(
            f"the column {name!r} has {len(levels):,} categories, above the limit of {MAX_LEVEL_COUNT}"
        )
    if not is_categorical:
        _reject_near_duplicate_levels(categories, name)
    # An integer column becomes float if a value is missing, but the level 2 must not be named 2.0.
    if levels.dtype.kind == "f" and (levels.to_numpy() % 1 == 0).all():
        categories = categories.cat.rename_categories(levels.astype(int).tolist())
    return categories


def _is_mostly_numeric(column: pd.Series) -> bool:
    """Return whether over half of the cells resemble numbers, including forms such as "<5" and "12 %"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    counts = column.value_counts()
    is_numeric = [
        bool(re.fullmatch(r"[\s<>~+−-]*[\d.,]+([\s.,]\d+)*([eE][+-]?\d+)?[\s%]*", str(cell)))
        for cell in counts.index
    ]
    return bool(2 * counts[is_numeric].sum() > counts.sum())


def _parse_numeric_covariate(column: pd.Series, name: str, missing: float | None) -> pd.Series:
    """Return `column` as floats. Raise on a non-numeric cell or an undeclared missing-value code."""
    located = locate_values(column, parse_numeric_column(column, allow_booleans=False)).mask_missing(missing)
    values = located.values
    if np.isinf(values).any():
        position = int(np.isinf(values).argmax())
        raise ValueError(
            f"the column {name!r} holds numbers, but also {str(column.iloc[position])[:40]!r} at "
            f"{format_row_name(column, position)}; write numbers without units or thousands separators, and "
            f"NA for a missing value; or for categories, write C({name})"
        )
    located.reject_missing_value_codes()
    return pd.Series(values, column.index)


def _reject_near_duplicate_levels(column: pd.Series, name: str) -> None:
    """Raise if two levels differ only in case, surrounding whitespace or a trailing full stop."""
    levels_by_key: dict[str, object] = {}
    for level in column.value_counts().index:
        key = normalize("NFKC", str(level)).casefold().strip().rstrip(".")
        first_level = levels_by_key.setdefault(key, level)
        if first_level != level:
            row_name = format_row_name(column, int((column == level).argmax()))
            raise ValueError(
                f"the column {name!r} has both {first_level!r} and, at {row_name}, {level!r}; use one "
                f"spelling, or if they are distinct levels, write C({name})"
            )
