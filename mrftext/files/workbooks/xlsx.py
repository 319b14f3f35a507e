"""Read a sheet of an .xlsx workbook with openpyxl, which unlike calamine shows formulas."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from zipfile import ZipFile

lazy from openpyxl import load_workbook
lazy from openpyxl.cell.read_only import EMPTY_CELL
lazy from python_calamine import CalamineWorkbook

from mrftext.files.limits import check_array_shape
from mrftext.files.workbooks.sheets import Sheet, SparseRow, create_formula_error, select_sheet

_FORMULA_PATTERN = re.compile(rb"<(\w+:)?f[\s>/]")
_MERGED_CELL_PATTERN = re.compile(rb"<(\w+:)?mergeCell\s")
#: Matches the flag with which a script declares that the cached results may be placeholders.
_RECALCULATION_PATTERN = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


def read_xlsx_sheet(contents: bytes, archive: ZipFile, name: str | None) -> Sheet:
    """Return the sheet `name`, or the only non-empty sheet. `archive` is `contents` opened as a zip file."""
    blank_cells: set[tuple[int, int]] = set()
    with _open_sheets(contents, show_formulas=False) as sheets:
        name = select_sheet(sheets, name, lambda candidate: any(_iterate_rows(sheets[candidate], set())))
        rows = dict(_iterate_rows(sheets[name], blank_cells))
    # Formulas and merged cells each need another pass, which most workbooks do without.
    if _search_members(archive, _FORMULA_PATTERN):
        may_have_placeholders = _search_members(archive, _RECALCULATION_PATTERN)
        _reject_uncalculated_formulas(contents, name, rows, blank_cells, may_have_placeholders)
    if not _search_members(archive, _MERGED_CELL_PATTERN):
        return Sheet(rows, [])
    # In read-only mode, openpyxl does not give the merged ranges. calamine allocates the bounding box.
    check_array_shape((max(rows) + 1, max(map(max, rows.values())) + 1))
    with CalamineWorkbook.from_filelike(io.BytesIO(contents)) as workbook:
        return Sheet(rows, workbook.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges)


def _search_members(archive: ZipFile, pattern: re.Pattern[bytes]) -> bool:
    """Return whether any XML member of `archive` contains `pattern`."""
    return any(pattern.search(archive.read(name)) for name in archive.namelist() if name.endswith(".xml"))


@contextmanager
def _open_sheets(contents: bytes, show_formulas: bool) -> Iterator[dict[str, Any]]:
    """Yield the sheets by name. A formula cell holds its cached result, unless `show_formulas` is true."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # the warnings concern styles, which are unused
        with closing(
            load_workbook(io.BytesIO(contents), read_only=True, data_only=not show_formulas)
        ) as workbook:
            sheets = {sheet.title: sheet for sheet in workbook.worksheets}
            for sheet in sheets.values():
                sheet.reset_dimensions()  # some programs store wrong dimensions, which truncate the sheet
            yield sheets


def _iterate_rows(sheet: Any, blank_cells: set[tuple[int, int]]) -> Iterator[tuple[int, SparseRow]]:
    """Yield each non-empty row with its index. Add to `blank_cells` the cells stored with no value."""
    for row_index, cells in enumerate(sheet.rows):
        stored_cells = [cell for cell in cells if cell is not EMPTY_CELL]
        blank_cells |= {
            (row_index, cell.column - 1)
            for cell in stored_cells
            if cell.value is None and cell.data_type == "n"
        }
        if row := {cell.column - 1: cell.value for cell in stored_cells if cell.value not in (None, "")}:
            check_array_shape((row_index + 1, max(row) + 1))
            yield row_index, row


def _reject_uncalculated_formulas(
    contents: bytes,
    name: str,
    rows: dict[int, SparseRow],
    blank_cells: set[tuple[int, int]],
    may_have_placeholders: bool,
) -> None:
    """Raise if a formula has no cached result, or if all in a column have XlsxWriter's placeholder 0."""
    formula_rows: dict[int, list[int]] = {}
    with _open_sheets(contents, show_formulas=True) as sheets:
        for row_index, cells in enumerate(sheets[name].rows):
            for column_index in (cell.column - 1 for cell in cells if cell.data_type == "f"):
                if (row_index, column_index) in blank_cells:
                    raise create_formula_error(row_index, column_index)
                formula_rows.setdefault(column_index, []).append(row_index)
    for column_index, row_indices in formula_rows.items():
        results = (rows.get(row_index, {}).get(column_index) for row_index in row_indices)
        if may_have_placeholders and all(result == 0 and result is not False for result in results):
            raise create_formula_error(row_indices[0], column_index)
