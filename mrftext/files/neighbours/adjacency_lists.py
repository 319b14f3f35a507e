"""Parse rows that each have a site's label and then the labels of its neighbours."""

import csv
import re
from collections.abc import Iterable, Iterator

from mrftext.files.cell_parsing import MISSING_TOKENS
from mrftext.files.neighbours.labelled_graph import LabelledGraph
from mrftext.theory.adjacency import convert_adjacency_list


def split_ragged_text(text: str) -> Iterator[list[str]]:
    """Yield the cells of each line that is not a comment. A colon may follow the first cell."""
    lines = [line.strip() for line in text.split("\n") if not re.match(r"\s*(#(\s|$)|sep=.$|$)", line)]
    delimiter = next((mark for mark in "\t;," if 2 * sum(mark in line for line in lines) >= len(lines)), " ")
    if all(":" in line for line in lines):
        delimiter = "," if "," in text else delimiter
        lines = [line.replace(":", delimiter, 1) for line in lines]
    try:
        for line in lines:  # a reader for each line, so that an unclosed quotation mark cannot join two
            yield from csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise ValueError(f"the file is not delimited text ({error})") from None


def find_adjacency_list(cell_rows: Iterable[Iterable[str]], is_declared: bool) -> LabelledGraph | None:
    """Return the graph if the rows are an adjacency list, and None if they may be a matrix or an edge list.

    `is_declared` is true if the file's suffix identifies an adjacency list.
    """
    rows = []
    for cells in cell_rows:
        label, *others = [cell.strip() for cell in cells] or [""]
        neighbours = [cell for cell in others if cell.lower() not in MISSING_TOKENS]
        if len(set(neighbours)) < len(neighbours) and not is_declared:
            return None  # a row of a matrix
        if label or neighbours:
            rows.append([label, *neighbours])
    rows = rows[_find_data_start(rows) :]
    neighbours_by_label = {row[0]: row[1:] for row in rows}
    if not is_declared and not _has_adjacency_list_shape(rows, len(neighbours_by_label)):
        return None
    if len(neighbours_by_label) < len(rows):
        duplicate = next(row[0] for row in rows if neighbours_by_label.pop(row[0], None) is None)
        raise ValueError(f"the site {duplicate!r} has more than one line")
    return LabelledGraph.from_labelled_matrix(convert_adjacency_list(neighbours_by_label))


def _find_data_start(rows: list[list[str]]) -> int:
    """Return the index of the row after the header and any titles, which share no cell with the others."""
    labels = {row[0] for row in rows}
    linked_labels = {cell for row in rows for cell in row[1:]}
    start = 0
    for index, (label, *neighbours) in enumerate(rows):
        if label in linked_labels or not labels.isdisjoint(neighbours):
            break
        if neighbours:  # a single cell below the header is an island
            start = index + 1
    return start


def _has_adjacency_list_shape(rows: list[list[str]], label_count: int) -> bool:
    """Return whether the first cells are distinct and include most others, and the rows are not edges."""
    lengths = {len(row) for row in rows}
    if label_count < len(rows) or lengths <= {1, 2} or lengths == {3}:
        return False
    labels = {row[0] for row in rows}
    is_label = [cell in labels for row in rows for cell in row[1:]]
    return 4 * sum(is_label) >= 3 * len(is_label)
