"""Convert text to cells, without comments, titles and footnotes."""

import io
import math
import re
from itertools import islice

import numpy as np
lazy import pandas as pd

from mrftext.files.cell_parsing import COMMENT_PATTERN, is_prose, parse_cell
from mrftext.files.cells import Cells
from mrftext.files.coordinates import find_coordinate_pair
from mrftext.files.delimited.comments import find_commented_header, find_hash_rows, reject_ambiguous_comments
from mrftext.files.delimited.separators import (
    QUOTED_CELL_PATTERN,
    check_cell_counts,
    count_cells,
    detect_separator,
    find_quoted_cells,
    split_line,
    split_records,
)
from mrftext.files.delimited.titles import (
    BARE_SEPARATORS_PATTERN,
    strip_bare_separators,
    strip_block_titles,
    strip_prose,
)
from mrftext.files.limits import check_array_shape, check_column_count

_SKIPPED_LINE_PATTERN = re.compile(rf" *$|{COMMENT_PATTERN}|sep=.$")
#: The number of lines at each end of a file from which the separator and the header are detected.
_DETECTION_LINE_COUNT = 30


def split_text(text: str, has_header: bool | None = False, value_count: int | None = None) -> Cells:
    """Return the cells of `text`.

    `has_header` is true for a table and false for a grid. If it is None, a header that names a pair of
    coordinates marks a table. `value_count` is the expected number of values in a single column, if known.
    """
    return parse_records(split_records(text), has_header, value_count)


def parse_records(records: dict[int, str], has_header: bool | None, value_count: int | None = None) -> Cells:
    """Return the cells of `records`, as `split_text` does."""
    lines = {number: line for number, line in records.items() if not _SKIPPED_LINE_PATTERN.match(line)}
    skipped_numbers = [number for number in records if number not in lines]
    comments = {number: records[number] for number in skipped_numbers if "#" in records[number]}
    blank_line_numbers = [number for number in skipped_numbers if not records[number].strip()]
    separator, column_count = _detect_columns(list(lines.values()), value_count)
    check_array_shape((len(lines), column_count))

    commented_header = find_commented_header(comments, lines, separator, column_count)
    if has_header is None:
        has_header = _has_coordinate_header(commented_header | lines, separator, column_count)
    if has_header and commented_header:
        lines = commented_header | lines
    if has_header and (hash_rows := find_hash_rows(comments, lines, separator, column_count)):
        lines = dict(sorted((hash_rows | lines).items()))
    lines = strip_bare_separators(lines, separator, column_count, has_header)
    rows = strip_prose(lines, separator, column_count, has_header)
    if not has_header:
        rows = strip_block_titles(rows, blank_line_numbers, separator, column_count)
        reject_ambiguous_comments(comments, rows, separator, column_count)
    check_cell_counts(rows, separator, column_count)
    cells = _parse_delimited_lines(rows, separator, column_count) if separator else _split_characters(rows)
    if has_header and separator and any('"' in line for line in rows.values()):
        cells = cells._replace(
            is_quoted=np.array([find_quoted_cells(line, separator) for line in rows.values()])
        )
    titles = {number: split_line(lines[number], separator) for number in lines if number not in rows}
    return cells._replace(blank_line_numbers=blank_line_numbers, titles=titles).strip_titles_and_footnotes()


def _detect_columns(lines: list[str], value_count: int | None) -> tuple[str, int]:
    """Return the separator and the number of columns."""
    is_short = len(lines) <= 2 * _DETECTION_LINE_COUNT
    sample = lines if is_short else lines[:_DETECTION_LINE_COUNT] + lines[-_DETECTION_LINE_COUNT:]
    sample = [line for line in sample if not BARE_SEPARATORS_PATTERN.fullmatch(line)] or sample
    if not sample:
        raise ValueError("the file has no values")
    sample = [line for line in sample if not is_prose(line)] or sample
    if value_count is not None and len(lines) >= value_count and _are_single_numbers(sample):
        return " ", 1
    return detect_separator(sample)


def _are_single_numbers(lines: list[str]) -> bool:
    """Return whether each line is one number, as 10 or 0,25 may be, and not a row number and a value."""
    if any(math.isinf(parse_cell(line.replace(",", "."))) for line in lines):
        return False
    row_numbers = [line.partition(",")[0].strip() for line in lines[:4] if "," in line]
    return row_numbers not in (["0", "1", "2", "3"], ["1", "2", "3", "4"])


def _has_coordinate_header(lines: dict[int, str], separator: str, column_count: int) -> bool:
    """Return whether one of the first lines is a header that names a pair of coordinates."""
    return any(
        0 <= column_count - count_cells(line, separator) <= 1
        and re.search(r"[^\W\d]", line)
        and find_coordinate_pair(split_line(line, separator))
        for line in islice(lines.values(), _DETECTION_LINE_COUNT)
    )


def _parse_delimited_lines(lines: dict[int, str], separator: str, column_count: int) -> Cells:
    """Split `lines`, which each have `column_count` cells, with the CSV parser of pandas."""
    check_column_count(column_count)
    text = "\n".join(lines.values())
    try:
        frame = pd.read_csv(
            io.StringIO(text), sep=r"\s+" if separator == " " else separator, header=None, dtype=object,
            na_filter=False, skipinitialspace=True, skip_blank_lines=False, low_memory=False,
        )  # fmt: skip
    except pd.errors.ParserError:
        frame = pd.DataFrame()
    if frame.shape != (len(lines), column_count):
        for line_number, line in lines.items():
            if '"' in QUOTED_CELL_PATTERN.sub("", line):
                raise ValueError(
                    f"line {line_number} has a quotation mark that is not closed at the end of its cell"
                )
        raise ValueError("the separators are inconsistent; use commas throughout")
    return Cells(frame.to_numpy(), list(lines), separator)


def _split_characters(lines: dict[int, str]) -> Cells:
    """Return a cell for each character."""
    texts = [line.strip() for line in lines.values()]
    if len(texts[0]) < 8 and set("".join(texts)) & set("23456789"):
        raise ValueError(
            f"{texts[0]} on line {next(iter(lines))} may be one number or a row of digits; "
            "separate the values with commas, or set shape (--shape) for a single column"
        )
    return Cells(np.array(texts).view("U1").reshape(len(texts), -1).astype(object), list(lines), "")
