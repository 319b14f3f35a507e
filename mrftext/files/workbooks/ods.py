"""Read a sheet of an .ods workbook with calamine, and from its XML what calamine does not report."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

lazy from python_calamine import CalamineWorkbook

from mrftext.files.cell_parsing import SPREADSHEET_ERROR_PATTERN
from mrftext.files.limits import check_array_shape
from mrftext.files.workbooks.sheets import CellRange, Sheet, SparseRow, create_formula_error
from mrftext.files.workbooks.xls import collect_rows, load_sheet

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"


class _XmlCell(NamedTuple):
    """A cell element, and the rows and columns in which it is repeated."""

    element: Element
    rows: range
    columns: range


def read_ods_sheet(contents: bytes, archive: ZipFile, name: str | None) -> Sheet:
    """Return the sheet `name`, or the only non-empty sheet. `archive` is `contents` opened as a zip file."""
    special_cells = defaultdict(list)
    sheets_with_covered_cells = set()
    extents: dict[str, tuple[int, int]] = {}
    with archive.open("content.xml", mode="r") as file:
        for sheet_name, cell in _iterate_cells(file):
            if cell.element.tag == f"{_TABLE}covered-table-cell":
                sheets_with_covered_cells.add(sheet_name)
            if _VALUE_TYPE not in cell.element.attrib and f"{_TABLE}formula" not in cell.element.attrib:
                continue
            # calamine expands the repeated cells of every sheet when it opens the workbook.
            column_count = max(cell.columns.stop, extents.get(sheet_name, (0, 0))[1])
            extents[sheet_name] = (cell.rows.stop, column_count)
            check_array_shape(extents[sheet_name])
            check_array_shape((sum(height * width for height, width in extents.values()),))
            if f"{_TABLE}formula" in cell.element.attrib or _get_span(cell.element) != (1, 1):
                special_cells[sheet_name].append(cell)
    with CalamineWorkbook.from_filelike(io.BytesIO(contents)) as workbook:
        sheet = load_sheet(workbook, name, load_merged_cells=False)
    rows = collect_rows(sheet)
    merged_ranges: list[CellRange] = []
    for element, row_indices, column_indices in special_cells[sheet.name]:
        text = element.findtext(_PARAGRAPH)
        if text is None and _VALUE_TYPE not in element.attrib:
            raise create_formula_error(row_indices[0], column_indices[0])
        height, width = _get_span(element)
        for row in row_indices:
            for column in column_indices:
                if SPREADSHEET_ERROR_PATTERN.fullmatch(text or ""):  # OpenOffice stores the value 0 with it
                    rows.setdefault(row, {})[column] = text
                if (height, width) != (1, 1):
                    merged_ranges.append(((row, column), (row + height - 1, column + width - 1)))
    if sheet.name not in sheets_with_covered_cells and merged_ranges:
        row_count = extents[sheet.name][0]
        merged_ranges = [_clip_range(cell_range, rows, row_count) for cell_range in merged_ranges]
    return Sheet(rows, merged_ranges)


def _clip_range(cell_range: CellRange, rows: dict[int, SparseRow], row_count: int) -> CellRange:
    """End `cell_range` before the next value, and within `row_count` rows.

    pandas marks no cell as covered, and writes the index of a range's last row or column as its span.
    """
    (top, left), (bottom, right) = cell_range
    row_indices = range(top, min(bottom + 1, row_count))
    bottom = next((row - 1 for row in row_indices[1:] if left in rows.get(row, ())), row_indices[-1])
    right = min((column - 1 for column in rows.get(top, ()) if left < column <= right), default=right)
    return (top, left), (bottom, right)


def _iterate_cells(file: IO[bytes]) -> Iterator[tuple[str, _XmlCell]]:
    """Yield the sheet name and the position of each cell that is covered, or has a value or a formula."""
    sheet_name = ""
    rows = range(0)
    for event, element in iterparse(file, ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            sheet_name = element.get(f"{_TABLE}name", "")
            rows = range(0)
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            rows = range(rows.stop, rows.stop + _get_count(element, "rows-repeated"))
            columns = range(0)
            for cell in element:
                columns = range(columns.stop, columns.stop + _get_count(cell, "columns-repeated"))
                is_covered = cell.tag == f"{_TABLE}covered-table-cell"
                if is_covered or _VALUE_TYPE in cell.attrib or f"{_TABLE}formula" in cell.attrib:
                    yield sheet_name, _XmlCell(cell, rows, columns)
            element.clear()


def _get_span(element: Element) -> tuple[int, int]:
    """Return the number of rows and of columns that a cell covers."""
    return _get_count(element, "rows-spanned"), _get_count(element, "columns-spanned")


def _get_count(element: Element, name: str) -> int:
    """Return an attribute such as number-rows-repeated, whose default is 1."""
    return max(1, int(element.get(f"{_TABLE}number-{name}", 1)))
