"""Distinguish comments from the headers and rows that also start with #."""

import re
from itertools import islice

import numpy as np

from mrftext._arguments import Array
from mrftext.files.cell_parsing import HASH_LABEL_PATTERN, is_prose, parse_cell
from mrftext.files.coordinates import find_coordinate_pair
from mrftext.files.delimited.separators import count_cells, split_line


def find_commented_header(
    comments: dict[int, str], lines: dict[int, str], separator: str, column_count: int
) -> dict[int, str]:
    """Return the header by its line number, if it is a comment directly above the rows, as NumPy writes."""
    line_number = next(iter(lines)) - 1
    if line_number not in comments:
        return {}
    first_lines = list(lines.values())[:2]
    number_flags = [np.isfinite(_parse_line(line, separator, False)).tolist() for line in first_lines]
    is_first_line_data = not is_prose(first_lines[0]) or (
        any(number_flags[0]) and number_flags[1:] == number_flags[:1]
    )
    while is_first_line_data and line_number in comments:
        header = comments[line_number].lstrip("# ")
        if count_cells(header, separator) != column_count:
            break
        if is_prose(header) and not HASH_LABEL_PATTERN.fullmatch(
            split_line(comments[line_number], separator)[0]
        ):
            return {line_number: header}
        line_number -= 1
    return {}


def find_hash_rows(
    comments: dict[int, str], lines: dict[int, str], separator: str, column_count: int
) -> dict[int, str]:
    """Return the lines among `comments` that are rows of a table, with a first cell such as #3."""
    if not comments or not separator:
        return {}
    full_lines = (
        number for number, line in lines.items() if count_cells(line, separator) >= column_count - 1
    )
    full_numbers = list(islice(full_lines, 30))
    header = split_line(lines[full_numbers[0]], separator)
    # A coordinate cannot start with #, so such a row is commented out.
    if len(header) == column_count and header[0] in (find_coordinate_pair(header) or []):
        return {}
    reference_line = lines[full_numbers[len(full_numbers) // 2]]
    has_numbers = len(full_numbers) > 1 and np.isfinite(_parse_line(reference_line, separator)[1:]).any()
    rows = {}
    for line_number, line in comments.items():
        if line_number < full_numbers[0] or not _resembles_row(
            line, separator, column_count, bool(has_numbers)
        ):
            continue
        if re.match(r"\s*#+ ", line):
            raise ValueError(
                f"line {line_number} may be a comment, or a row whose label starts with #; "
                "delete the line, or quote the label"
            )
        rows[line_number] = line
    return rows


def _resembles_row(line: str, separator: str, column_count: int, has_numbers: bool) -> bool:
    """Return whether `line` may be a row. `has_numbers` is true if rows have numbers after the first cell."""
    first_cell, *cells = split_line(line, separator)
    if re.match(r"#+ +(?!\d+$)", first_cell):
        has_values = any(np.isfinite(parse_cell(cell)) for cell in cells)
        return has_values and count_cells(line, separator) == column_count
    if separator == " " and not first_cell.strip("#"):
        return len(cells) + 1 == column_count and not is_prose(" ".join(cells))
    if count_cells(line, separator) != column_count:
        return bool(cells) and not is_prose(line)
    if not any(cells):
        return bool(HASH_LABEL_PATTERN.fullmatch(first_cell))
    return not has_numbers or any(cell and not np.isinf(parse_cell(cell)) for cell in cells)


def reject_ambiguous_comments(
    comments: dict[int, str], lines: dict[int, str], separator: str, column_count: int
) -> None:
    """Raise if a comment in a grid may be a row whose label starts with #."""
    first_line_number = min(lines)
    if column_count < 2 or not separator or not np.isinf(_parse_line(lines[max(lines)], separator)[0]):
        return
    for line_number, line in comments.items():
        if (
            line_number > first_line_number
            and re.match(r"#\S", line)
            and count_cells(line, separator) == column_count
        ):
            raise ValueError(
                f"line {line_number} may be a comment, or a row whose label starts with #; "
                "insert a space after the # of a comment, or quote the label"
            )


def _parse_line(line: str, separator: str, allow_booleans: bool = True) -> Array:
    """Apply `parse_cell` to each cell of `line`."""
    return np.array([parse_cell(cell, allow_booleans) for cell in split_line(line, separator)])
