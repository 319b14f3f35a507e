"""Remove the titles and footnotes around the rows of delimited text."""

import re

import numpy as np

from mrftext.files.cell_parsing import is_prose, parse_cell
from mrftext.files.delimited.separators import count_cells, split_line

#: Matches a line that has no cell with any text.
BARE_SEPARATORS_PATTERN = re.compile(r"[,;\s]*")


def strip_prose(lines: dict[int, str], separator: str, column_count: int, has_header: bool) -> dict[int, str]:
    """Drop the leading and trailing lines of prose that do not have `column_count` cells.

    A header that lacks only its first or last cell is padded with an empty one instead.
    """
    lines = dict(lines)
    line_numbers = list(lines)
    for k, line_number in enumerate(line_numbers[:-1]):
        line = lines[line_number]
        next_lines = [lines[number] for number in line_numbers[k + 1 : k + 4]]
        cell_count = count_cells(line, separator)
        if separator and cell_count + 1 == column_count == count_cells(next_lines[0], separator):
            lacks_corner = _is_header_without_corner(line, next_lines, separator, has_header)
            has_trailing_separators = separator != " " and all(
                lines[number].endswith(separator) for number in line_numbers[k + 1 :]
            )
            if has_trailing_separators and lacks_corner and not next_lines[0].startswith('"'):
                raise ValueError(
                    f"the header on line {line_number} lacks one name, for the first column or for the empty "
                    "last one; add a separator at the header's start or end"
                )
            if lacks_corner or (has_trailing_separators and has_header and is_prose(line)):
                lines[line_number] = f'""{separator}{line}' if lacks_corner else f'{line}{separator}""'
                break
        if (separator and cell_count == column_count) or not is_prose(line):
            break
        del lines[line_number]
    for line_number in reversed(list(lines)[1:]):
        line = lines[line_number]
        has_values = np.isfinite([parse_cell(cell) for cell in split_line(line, separator)]).any()
        # A short line that has values is a truncated data row, not a footnote.
        if count_cells(line, separator) == column_count or has_values or not is_prose(line):
            break
        del lines[line_number]
    return lines


def strip_bare_separators(
    lines: dict[int, str], separator: str, column_count: int, has_header: bool
) -> dict[int, str]:
    """Drop the lines of separators alone that do not have `column_count` cells.

    Between the rows of a grid they are kept, because each may be a truncated row of unobserved sites.
    """
    bare_numbers = {number for number, line in lines.items() if BARE_SEPARATORS_PATTERN.fullmatch(line)}
    if not bare_numbers:
        return lines
    row_numbers = [
        number
        for number, line in lines.items()
        if not has_header and number not in bare_numbers and not is_prose(line)
    ]
    return {
        number: line
        for number, line in lines.items()
        if number not in bare_numbers
        or (count_cells(line, separator) == column_count and not line.strip(f"{separator} "))
        or (row_numbers and row_numbers[0] < number < row_numbers[-1])
    }


def strip_block_titles(
    lines: dict[int, str], blank_line_numbers: list[int], separator: str, column_count: int
) -> dict[int, str]:
    """Drop the titles that follow blank lines, if the lines that remain form blocks of one size."""
    title_numbers = set()
    block_sizes = [0]
    for number in sorted([*lines, *blank_line_numbers]):
        if number not in lines:
            block_sizes.append(0)
        elif (
            block_sizes[-1]
            or not is_prose(lines[number])
            or (separator and count_cells(lines[number], separator) == column_count)
        ):
            block_sizes[-1] += 1
        else:
            title_numbers.add(number)
    if len(set(block_sizes) - {0}) != 1 or max(block_sizes) == 1:
        return lines
    return {number: line for number, line in lines.items() if number not in title_numbers}


def _is_header_without_corner(line: str, next_lines: list[str], separator: str, has_header: bool) -> bool:
    """Return whether `line`, one cell short, is a header over row labels, as from R's write.table."""
    rows = [split_line(next_line, separator) for next_line in next_lines]
    first_column = [parse_cell(row[0]) for row in rows]
    if split_line(line, separator) == list(map(str, range(len(rows[0]) - 1))) and first_column == [0, 1, 2]:
        return True  # whitespace-separated output of pandas, in which the empty corner cell is lost
    is_consecutive = len(first_column) > 1 and first_column in ([1, 2, 3][: len(first_column)], [0, 1, 2])
    # The rows of a sorted or filtered table keep their original numbers.
    has_row_numbers = (
        has_header
        and rows[0][-1]
        and all(row[0].isdecimal() for row in rows)
        and len(set(first_column)) == len(first_column)
    )
    has_row_labels = (
        next_lines[0].startswith('"') or np.isinf(first_column).all() or is_consecutive or has_row_numbers
    )
    has_values = not np.isinf([parse_cell(cell) for cell in rows[0][1:]]).all()
    has_names = is_prose(line) or line.startswith('"')
    return bool(has_names and has_row_labels and has_values and max(first_column) > 1)
