"""Parse a long table with one call of `pandas.read_csv`, given the layout and the column types of a sample.

Holding every number as a string is several times slower. So pandas converts the columns that are numbers in
the sample, and the others go through `column_types` as usual. Nothing here interprets an irregular line.
Blank lines and comments are removed as the sample classified them. For any other, the result is None, and the
caller splits the whole text into cells.
"""

import warnings
from collections.abc import Collection
from typing import Any
from unicodedata import is_normalized

import numpy as np
lazy import pandas as pd

from mrftext.files.delimited.sampling import SpanReader, TextSample, count_character
from mrftext.files.delimited.separators import QUOTED_CELL_PATTERN
from mrftext.files.limits import check_array_shape
from mrftext.files.tables.column_types import (
    NumberStyle,
    TextColumn,
    create_text_column,
    detect_number_style,
    get_missing_spellings,
    parse_column,
)
from mrftext.files.tables.parsing import TextTable, create_frame, split_columns


def parse_large_table(
    sample: TextSample, names: list[str] | None, label_columns: Collection[str] = ()
) -> pd.DataFrame | None:
    """Return what `parse_table` would for the whole text, or None unless each row is one complete line."""
    sample_table = split_columns(sample.cells, names, label_columns)
    style = detect_number_style(sample_table.columns.values(), sample.cells.separator)
    sampled_numbers = sample_table.line_numbers
    first_number, last_number = sampled_numbers[[0, -1]].tolist()
    skipped_numbers = sorted(
        number
        for number in sample.irregular_lines.keys() - sampled_numbers.tolist()
        if first_number < number < last_number
    )
    line_numbers = np.delete(
        np.arange(first_number, last_number + 1), np.array(skipped_numbers, np.intp) - first_number
    )
    check_array_shape((len(line_numbers), len(sample_table.names)))
    if sample.is_near_end(line_numbers).sum() != sample.is_near_end(sampled_numbers).sum():
        return None  # the sample omits a line of another kind
    sample = sample.remove_lines(skipped_numbers)
    span = sample.find_span(first_number, last_number - len(skipped_numbers))
    frame = _read_csv(sample, span, style, _select_dtypes(sample_table, style))
    if frame is None or frame.shape != (len(line_numbers), len(sample_table.names)):
        return None
    columns = _collect_text_columns(frame, sample_table, has_quotes='"' in sample.text)
    if columns is None or _has_empty_rows(frame, columns) or _has_short_rows(sample, span, frame):
        return None
    if detect_number_style((sample_table.columns | columns).values(), sample.cells.separator) != style:
        return None
    values = {
        index: parse_column(columns[index], style, line_numbers) if index in columns else frame[index]
        for index in sample_table.columns
    }
    return create_frame(sample_table.names, values, line_numbers)


def _select_dtypes(table: TextTable, style: NumberStyle) -> dict[int, str]:
    """Return the dtype with which to read each named column whose spelling matters, by its index."""
    dtypes = {}
    for index, column in table.columns.items():
        is_numeric = parse_column(column, style, table.line_numbers).dtype.kind in "iuf"
        may_be_labels = column.is_label or (column.is_quoted and column.has_repeats())
        if not is_numeric or may_be_labels or column.is_missing.all():
            dtypes[index] = "category" if column.has_repeats() or column.resembles_numbers() else "str"
    return dtypes


def _read_csv(
    sample: TextSample, span: slice, style: NumberStyle, dtypes: dict[int, str]
) -> pd.DataFrame | None:
    """Return the rows in `span`, or None if one is too long. Categories include the missing-value tokens."""
    separator = sample.cells.separator
    column_indices = range(sample.cells.text.shape[1])
    # pandas pads a short line with empty cells, which cannot otherwise occur between spaces.
    missing_spellings = get_missing_spellings() - ({""} if separator == " " else set())
    # pandas converts categories to numbers if all resemble them, which an extra first row prevents.
    extra_row = separator.join("n/a" if index in dtypes else "0" for index in column_indices)
    first_line = QUOTED_CELL_PATTERN.sub("", sample.text[span.start : sample.text.index("\n", span.start)])
    na_values: Any = {index: missing_spellings for index in column_indices if dtypes.get(index) != "category"}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                SpanReader(f"{extra_row}\n", sample.text, span),
                sep=r"\s+" if separator == " " else separator,
                decimal="," if style.comma_role == "decimal" else ".",
                header=None, dtype=dtypes, na_values=na_values, keep_default_na=False, skip_blank_lines=False,
                skipinitialspace=f"{separator} " in first_line,  # it slows the tokeniser by a third
            )  # fmt: skip
    except pd.errors.ParserError:
        return None
    return frame.iloc[1:]


def _collect_text_columns(
    frame: pd.DataFrame, sample_table: TextTable, has_quotes: bool
) -> dict[int, TextColumn] | None:
    """Return the columns that remain to be parsed, or None if the sample did not represent some column."""
    columns = {}
    for index, sample_column in sample_table.columns.items():
        series = frame[index]
        if series.dtype.kind in "iuf":
            continue
        if series.dtype == "category":
            column = create_text_column(series.array.codes, series.cat.categories.to_numpy(object))
        elif sample_column.resembles_numbers():
            return None
        elif _are_plain_labels(series.to_numpy(object, na_value="").tolist()):
            continue
        else:
            column = create_text_column(*pd.factorize(series.to_numpy(object, na_value="")))
        is_quoting_unknown = has_quotes and sample_column.is_missing.all() and not column.is_missing.all()
        # A cell keeps its quotation marks if they follow a space that pandas did not skip.
        if (is_quoting_unknown and column.resembles_numbers()) or any(
            cell[:1] == '"' for cell in column.cells
        ):
            return None
        columns[index] = column._replace(is_quoted=sample_column.is_quoted, is_label=sample_column.is_label)
    return columns


def _are_plain_labels(labels: list[str]) -> bool:
    """Return whether `labels` are already normalised, so that a column of identifiers needs no parsing."""
    joined = "".join(labels)
    is_stripped = (joined.isascii() and " " not in joined and "\t" not in joined) or (
        list(map(str.strip, labels)) == labels
    )
    return is_stripped and is_normalized("NFC", joined)


def _has_empty_rows(frame: pd.DataFrame, columns: dict[int, TextColumn]) -> bool:
    """Return whether every value of some row is missing. `columns` replaces those columns of `frame`."""
    is_empty = np.ones(len(frame), bool)
    for index in sorted(range(frame.shape[1]), key=lambda k: frame[k].dtype.kind not in "iuf"):
        column = columns.get(index)
        is_empty &= frame[index].isna().to_numpy() if column is None else column.is_missing[column.codes]
        if not is_empty.any():
            return False
    return True


def _has_short_rows(sample: TextSample, span: slice, frame: pd.DataFrame) -> bool:
    """Return whether pandas padded a line with empty cells."""
    separator = sample.cells.separator
    last_series = frame.iloc[:, -1]
    has_empty_strings = last_series.dtype.kind not in "iuf" and bool((last_series == "").any())
    if separator == " " or not (has_empty_strings or last_series.hasnans):
        return has_empty_strings
    separator_count = count_character(sample.text, separator, span)
    if '"' in sample.text:
        for _, series in frame.select_dtypes(exclude="number").items():
            counts = series.value_counts(sort=False)
            separator_count -= sum(str(cell).count(separator) * count for cell, count in counts.items())
    return separator_count != len(frame) * (frame.shape[1] - 1)
