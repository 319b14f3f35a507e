"""Read a sheet of an .xls workbook with calamine."""

import io
from collections.abc import Iterator

lazy from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from mrftext.files.workbooks.sheets import Sheet, SparseRow, create_formula_error, select_sheet


def read_xls_sheet(contents: bytes, name: str | None) -> Sheet:
    """Return the sheet `name`, or the only non-empty sheet."""
    with CalamineWorkbook.from_filelike(io.BytesIO(contents)) as workbook:
        sheet = load_sheet(workbook, name, load_merged_cells=True)
        properties = workbook.workbook_properties
    # xlwt gives every formula the result "", stores an empty string as no value, and writes no properties.
    if properties.created is None and properties.application is None:
        for row_index, column_index, value in _iterate_values(sheet):
            if value == "":
                raise create_formula_error(row_index, column_index)
    return Sheet(collect_rows(sheet), sheet.merged_cell_ranges)


def load_sheet(workbook: CalamineWorkbook, name: str | None, load_merged_cells: bool) -> CalamineSheet:
    """Return the sheet `name`, or the only non-empty sheet."""

    def has_values(candidate: str) -> bool:
        return workbook.get_sheet_by_name(candidate, load_merged_cells=False).start is not None

    name = select_sheet(workbook.sheet_names, name, has_values)
    return workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)


def collect_rows(sheet: CalamineSheet) -> dict[int, SparseRow]:
    """Return the non-empty rows by their index."""
    rows: dict[int, SparseRow] = {}
    for row_index, column_index, value in _iterate_values(sheet):
        if value != "":
            rows.setdefault(row_index, {})[column_index] = value
    return rows


def _iterate_values(sheet: CalamineSheet) -> Iterator[tuple[int, int, object]]:
    """Yield the row index, the column index and the value of each cell that has one."""
    top, left = sheet.start or (0, 0)
    # Without preserve_errors, calamine converts an error such as #DIV/0! to an empty cell.
    for row_index, row in enumerate(sheet.to_python(preserve_errors=True, empty_as_none=True), top):
        for column_index, value in enumerate(row, left):
            if value is not None:
                yield row_index, column_index, value.value if isinstance(value, CellError) else value
