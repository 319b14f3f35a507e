"""Split text into records, count their cells, and detect the separator."""

import re
from collections import Counter

from mrftext.files.text import normalise_line_endings

QUOTED_CELL_PATTERN = re.compile(r'(?<![^,;\s])"[^"]*(?:""[^"]*)*"(?![^,;\s])')


def split_records(text: str, first_line_number: int = 1) -> dict[int, str]:
    """Return the records by their first line number. A quoted cell may span several lines of one record."""
    text = normalise_line_endings(text)
    if '"' in text:
        text = QUOTED_CELL_PATTERN.sub(lambda match: match[0].replace("\n", "\0"), text)
    records = {}
    line_number = first_line_number
    for line in text.split("\n"):
        records[line_number] = line.replace("\0", " ")
        line_number += 1 + line.count("\0")
    return records


def count_cells(line: str, separator: str) -> int:
    """Return the number of cells in `line`, ignoring separators inside quotation marks."""
    if not separator:
        return len(line.strip())
    unquoted_line = QUOTED_CELL_PATTERN.sub("q", line) if '"' in line else line
    return len(unquoted_line.split()) if separator == " " else unquoted_line.count(separator) + 1


def split_line(line: str, separator: str) -> list[str]:
    """Split `line` without regard to quoting, which suffices to distinguish labels from values."""
    return [cell.strip('" ') for cell in line.split(separator.strip(" ") or None)] or [""]


def find_quoted_cells(line: str, separator: str) -> list[bool]:
    """Return whether each cell of `line` is enclosed in quotation marks."""
    return [cell == "\0" for cell in split_line(QUOTED_CELL_PATTERN.sub("\0", line), separator)]


def check_cell_counts(lines: dict[int, str], separator: str, column_count: int) -> None:
    """Raise unless every line has `column_count` cells. pandas silently pads a short line with NaN."""
    for line_number, line in lines.items():
        if (cell_count := count_cells(line, separator)) != column_count:
            valid_line_number = next(k for k in lines if count_cells(lines[k], separator) == column_count)
            raise ValueError(
                f"line {line_number} has {cell_count} value{'s' * (cell_count != 1)} but line "
                f"{valid_line_number} has {column_count}; write NA for a missing value, quote a cell that "
                "contains the separator, and start a title with #"
            )


def detect_separator(sample: list[str]) -> tuple[str, int]:
    """Return the separator that splits the most lines into equally many cells, and that cell count."""

    def find_modal_cell_count(separator: str) -> tuple[int, int]:
        """Return the most common cell count, and the number of lines that have it."""
        return Counter(count_cells(line, separator) for line in reversed(sample)).most_common(1)[0]

    def has_multiple_columns(separator: str) -> bool:
        return find_modal_cell_count(separator)[0] > 1

    # In "1,5 2,5 wood" the commas are decimal marks, and the separator is whitespace.
    comma_tokens = [token for line in sample for token in line.split() if "," in token]
    are_commas_decimal = has_multiple_columns(" ") and all(
        re.fullmatch(r"[+-]?\d+,\d+(e[+-]?\d+)?", token) for token in comma_tokens
    )
    if candidates := list(filter(has_multiple_columns, ";\t" if are_commas_decimal else ";\t,")):
        separator = max(candidates, key=lambda candidate: find_modal_cell_count(candidate)[1])
    elif 2 * sum(line.strip().isdecimal() for line in sample) >= len(sample) and has_multiple_columns(""):
        separator = ""
    else:
        separator = " "
    return separator, find_modal_cell_count(separator)[0]
