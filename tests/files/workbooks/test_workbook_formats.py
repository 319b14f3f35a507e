"""Merged cells, errors, formulas and text cells in .xlsx, .xls and .ods workbooks."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from numpy.testing import assert_array_equal
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

from mrftext.files import read_field, read_table


def iterate_cells(rows):
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            if value is not None:
                yield row_index, column_index, value


def write_xlsx(path, sheets, merged_ranges):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for top, left, bottom, right in merged_ranges:
                sheet.merge_range(top, left, bottom, right, None)
            for row, column, value in iterate_cells(rows):
                if value == "#DIV/0!":
                    sheet.write_formula(row, column, "=1/0", None, value)
                else:
                    sheet.write(row, column, value)


def write_xls(path, sheets, merged_ranges):
    workbook = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.add_sheet(name, cell_overwrite_ok=True)
        for top, left, bottom, right in merged_ranges:
            sheet.merge(top, bottom, left, right)
        for row, column, value in iterate_cells(rows):
            if value == "#DIV/0!":
                sheet.row(row).set_cell_error(column, value)
            else:
                sheet.write(row, column, xlwt.Formula(value[1:]) if str(value).startswith("=") else value)
    workbook.save(path)


def create_ods_cell(value):
    if value is None:
        return CoveredTableCell()
    if str(value).startswith("="):
        return TableCell(formula=f"of:{value}")
    if value == "#DIV/0!":
        cell = TableCell(formula="of:=1/0", valuetype="float", value=0)
    else:
        cell = (
            TableCell(valuetype="string")
            if isinstance(value, str)
            else TableCell(valuetype="float", value=value)
        )
    cell.addElement(P(text=str(value)))
    return cell


def write_ods(path, sheets, merged_ranges):
    document = OpenDocumentSpreadsheet()
    for name, rows in sheets.items():
        table = Table(name=name)
        cells = [list(map(create_ods_cell, row)) for row in rows]
        for top, left, bottom, right in merged_ranges:
            cells[top][left].setAttribute("numberrowsspanned", bottom - top + 1)
            cells[top][left].setAttribute("numbercolumnsspanned", right - left + 1)
        for row in cells:
            table.addElement(row_element := TableRow())
            for cell in row:
                row_element.addElement(cell)
        document.spreadsheet.addElement(table)
    document.save(str(path))


@pytest.fixture(params=[write_xlsx, write_xls, write_ods])
def workbook_writer(request, tmp_path):
    def write_workbook(merged_ranges=(), **sheets):
        request.param(tmp_path / "book", sheets, merged_ranges)
        return tmp_path / "book"

    return write_workbook


def test_grid_is_read_without_title_margins_and_labels(workbook_writer):
    rows = [[None], [None, "North field"], [None, 1, 2, 3], [None, 1, None, "no"], [None, 1, 1, 0]]
    assert_array_equal(read_field(workbook_writer(empty=[], map=rows)), [[1, np.nan, 0], [1, 1, 0]])


def test_sheet_option_selects_among_sheets_with_values(workbook_writer):
    path = workbook_writer(first=[[1, 0]], second=[[1, 1]])
    with pytest.raises(ValueError, match="--sheet"):
        read_field(path)
    assert read_field(path, sheet="second").tolist() == [[1, 1]]


def test_error_cell_is_not_missing_value(workbook_writer):
    with pytest.raises(ValueError, match="'#DIV/0!' at line 3, column 2"):
        read_field(workbook_writer(map=[[None], [1, 0, 0], [1, "#DIV/0!", 0]]))


def test_uncalculated_formula_raises(workbook_writer):
    with pytest.raises(ValueError, match="line 2, column 2 has no result, because it was never calculated"):
        read_table(workbook_writer(plots=[["count", "seen"], [3, "=A2>0"], [0, "=A3>0"]]))


def test_results_supplied_to_xlsxwriter_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_formula(0, 0, "=2-1", None, 1)
        sheet.write_formula(1, 0, "=1-1", None, 0)
    assert read_field(tmp_path / "book.xlsx").tolist() == [[1], [0]]


def test_merged_cell_fills_its_rows_but_merged_title_is_skipped(workbook_writer):
    rows = [
        ["Spring survey"],
        ["habitat", "x", "n"],
        ["wood", 1, 5],
        [None, 2, None],
        ["bog", 3, 6],
        [None, 4, 7],
    ]
    path = workbook_writer([(0, 0, 0, 2), (2, 0, 3, 0), (2, 2, 3, 2), (4, 0, 5, 0)], plots=rows)
    assert read_table(path).to_dict("list") == {
        "habitat": ["wood", "wood", "bog", "bog"], "x": [1, 2, 3, 4], "n": [5, 5, 6, 7],
    }  # fmt: skip


def test_merged_block_fills_grid(workbook_writer):
    path = workbook_writer([(0, 1, 1, 2)], map=[[0, 1], [0]])
    assert read_field(path).tolist() == [[0, 1, 1], [0, 1, 1]]


def test_text_cells_that_resemble_numbers_stay_text(workbook_writer):
    table = read_table(workbook_writer(plots=[["stand", "n"], ["1.1", 1], ["1.10", 2.5]]))
    assert table.to_dict("list") == {"stand": ["1.1", "1.10"], "n": [1, 2.5]}


def test_ods_site_limit_is_checked_before_repeated_cells_are_expanded(tmp_path):
    write_ods(tmp_path / "small", {"map": [[1]]}, [])
    with ZipFile(tmp_path / "small") as source, ZipFile(tmp_path / "large", "w") as target:
        for name in source.namelist():
            contents = source.read(name).replace(
                b"<table:table-row", b'<table:table-row table:number-rows-repeated="99999"'
            )
            target.writestr(
                name,
                contents.replace(
                    b"<table:table-cell", b'<table:table-cell table:number-columns-repeated="9999"'
                ),
            )
    with pytest.raises(ValueError, match="99999×9999 sites exceed the limit"):
        read_field(tmp_path / "large")


def test_truncated_workbook_raises(workbook_writer):
    path = workbook_writer(map=[[1, 0]])
    contents = path.read_bytes()
    for length in 8, 600, len(contents) // 2:
        path.write_bytes(contents[:length])
        with pytest.raises(ValueError, match="corrupt"):
            read_field(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
def test_merged_index_written_by_pandas_fills_its_rows(tmp_path, suffix):
    expected = pd.DataFrame(
        {"habitat": np.repeat(["bog", "wood", "fen"], 3), "plot": list("ABCDEFGHI"), "count": range(9)}
    )
    expected.set_index(["habitat", "plot"]).to_excel(tmp_path / f"plots{suffix}")
    assert read_table(tmp_path / f"plots{suffix}").to_dict("list") == expected.to_dict("list")


def test_group_names_above_header_are_skipped(tmp_path):
    rows = [[None, "Position", None, "Result"], ["plot", "x", "y", "seen"], ["A", 1, 2, 0], ["B", 3, 4, 1]]
    write_xlsx(tmp_path / "plots.xlsx", {"plots": rows}, [(0, 1, 0, 2)])
    assert read_table(tmp_path / "plots.xlsx").to_dict("split")["data"] == rows[2:]
    assert read_table(tmp_path / "plots.xlsx").columns.tolist() == rows[1]
