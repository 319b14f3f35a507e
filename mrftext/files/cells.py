"""The two-dimensional array of cells in a text file or a workbook, before it is parsed as a grid or table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext.files.cell_parsing import is_prose, parse_cell


class Cells(NamedTuple):
    """The cells of a file, and what their positions and quoting imply.

    Attributes
    ----------
    text : ndarray of object
        The string in each cell.
    line_numbers : list of int
        The source line number of each row.
    separator : str
        The separator, which is "," for a workbook.
    is_quoted : ndarray of bool or None
        The mask of the cells of a table that are quoted, or that a workbook stores as text.
    blank_line_numbers : sequence of int
        The numbers of the blank lines, which have no row.
    titles : mapping
        The cells of each line that was dropped as a title or a footnote, by line number.
    """

    text: Array
    line_numbers: list[int]
    separator: str
    is_quoted: Array | None = None
    blank_line_numbers: Sequence[int] = ()
    titles: Mapping[int, list[str]] = frozendict()

    def select_rows(self, start: int, stop: int) -> Cells:
        """Return the rows from index `start` up to index `stop`."""
        rows = slice(start, stop)
        is_quoted = None if self.is_quoted is None else self.is_quoted[rows]
        return self._replace(text=self.text[rows], line_numbers=self.line_numbers[rows], is_quoted=is_quoted)

    def strip_titles_and_footnotes(self) -> Cells:
        """Return the cells without the titles and footnotes that a spreadsheet padded with empty cells."""
        start = self._find_data_start()
        stop = self._find_data_stop(start)
        dropped_rows = [*range(start), *range(stop, len(self.text))]
        titles = {self.line_numbers[row]: self.text[row].tolist() for row in dropped_rows}
        return self.select_rows(start, stop)._replace(titles={**self.titles, **titles})

    def _find_data_start(self) -> int:
        """Return the index of the first row after the titles and the blank rows among them."""
        leading_rows = [[cell for cell in row if cell.strip()] for row in self.text[:30]]
        max_cell_count = max(map(len, leading_rows))
        start = 0
        for row_index, row in enumerate(leading_rows[:-1]):
            if row and not (2 * len(row) <= max_cell_count and is_prose(" ".join(row))):
                break
            # This is the header of a single column with row labels.
            if row and not self.text[row_index, 0].strip() and max_cell_count == 2:
                break
            # Directly above "south,1,1", the line "north,," is a row of unobserved sites.
            next_values = [parse_cell(cell) for cell in leading_rows[row_index + 1]]
            is_next_labelled = len(next_values) > 1 and np.isinf(next_values[0])
            if len(row) == 1 and is_next_labelled and set(next_values[1:]) <= {-1, 0, 1}:
                break
            start = row_index + 1 if row or start else 0
        return start

    def _find_data_stop(self, start: int) -> int:
        """Return the index of the first footnote row, counting the blank rows above the footnotes."""
        stop = len(self.text)
        footnotes = []
        while stop - 1 > start and not any(self.text[stop - 1, 1:]):
            if (cell := self.text[stop - 1, 0].strip()) and not (" " in cell and is_prose(cell)):
                break
            stop -= 1
            footnotes.append(cell)
        # Directly below "plot 6,1,0", the line "plot 7,," is a row of unobserved sites.
        if any(footnotes) and (
            not footnotes[-1] or np.isfinite(parse_cell(self.text[stop - 1, 0], allow_booleans=False))
        ):
            return stop
        return len(self.text)


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Prefix `path` to the message of any ValueError raised in the context."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
