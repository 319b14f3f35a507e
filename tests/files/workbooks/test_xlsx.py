"""`read_field` and `read_table` on Excel workbooks."""

import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from mrftext.files import read_field, read_table

FIELD = np.array([[1, 0, 0], [1, 1, 0]], np.int8)


def copy_with_substitution(path, pattern, replacement):
    """Copy a workbook with `pattern` replaced in its XML, to simulate another program's output."""
    with ZipFile(path) as source, ZipFile(path.with_stem("edited"), "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(pattern, replacement, source.read(name)))
    return path.with_stem("edited")


@pytest.fixture
def workbook_writer(tmp_path):
    def write_workbook(**sheets):
        workbook = Workbook()  # the default sheet stays empty
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write_workbook


@pytest.mark.parametrize(
    "options", [{}, {"header": False, "index": False}, {"index": False, "startrow": 3, "startcol": 2}]
)
@pytest.mark.parametrize("dtype", [int, float, bool])
def test_read_field_parses_pandas_workbook(tmp_path, options, dtype):
    pd.DataFrame(FIELD.astype(dtype)).to_excel(tmp_path / "map.xlsx", **options)
    assert_array_equal(read_field(tmp_path / "map.xlsx"), FIELD, strict=True)


def test_workbook_skips_titles_and_comments_and_parses_missing_values(workbook_writer):
    rows = [["North field"], [], [1, None, "no"], ["# recounted"], ["Y", True, "#N/A"]]
    assert_array_equal(read_field(workbook_writer(map=rows)), [[1, np.nan, 0], [1, 1, np.nan]])


def test_workbook_error_cell_raises(workbook_writer):
    with pytest.raises(ValueError, match="'#DIV/0!' at line 2, column 2"):
        read_field(workbook_writer(map=[[1, 0, 0], [1, "#DIV/0!", 0]]))


def test_formula_cell_requires_cached_result(workbook_writer):
    path = workbook_writer(map=[[1, 0, 0], [1, "=A1", 0]])
    with pytest.raises(ValueError, match="formula at line 2, column 2 has no result"):
        read_field(path)
    cell_pattern = rb'<c r="B2".*?</c>'
    for cell_xml, value in [
        (b'<c r="B2"><f>A1</f><v>1</v></c>', 1),
        (b'<c r="B2" t="str"><f>""</f><v></v></c>', np.nan),
        (b'<c r="B2" s="0"/>', np.nan),
    ]:
        assert_array_equal(
            read_field(copy_with_substitution(path, cell_pattern, cell_xml)), [[1, 0, 0], [1, value, 0]]
        )


def test_hash_prefix_in_multi_cell_row_is_parsed_as_label(workbook_writer):
    table = read_table(workbook_writer(plots=[["#", "wet"], ["#1", 0.1 + 0.7], ["#2", 3]]))
    assert table.to_dict("list") == {"#": ["#1", "#2"], "wet": [0.1 + 0.7, 3]}


def test_workbook_with_multiple_sheets_requires_sheet_option(workbook_writer):
    path = workbook_writer(notes=[["Read me"]], map=FIELD.tolist())
    with pytest.raises(ValueError, match=r"'notes', 'map' all contain values.*--sheet"):
        read_field(path)
    with pytest.raises(ValueError, match="no sheet 'mpa'"):
        read_field(path, sheet="mpa")
    with pytest.raises(ValueError, match="no values"):
        read_field(path, sheet="Sheet")
    assert_array_equal(read_field(path, sheet="map"), FIELD)


def test_stored_sheet_dimensions_are_ignored(workbook_writer):
    path = copy_with_substitution(
        workbook_writer(map=FIELD.tolist()), rb'dimension ref="[^"]*"', b'dimension ref="A1:A1"'
    )
    assert_array_equal(read_field(path), FIELD)


def test_sparse_sheet_exceeding_site_limit_raises(workbook_writer):
    with pytest.raises(ValueError, match="exceed the limit"):
        read_field(workbook_writer(map=[{"XFD": 1}, *[[]] * 5000, [1]]))


def test_corrupt_workbook_raises(workbook_writer):
    path = workbook_writer(map=FIELD.tolist())
    contents = path.read_bytes()
    offset = contents.index(b"xl/workbook.xml") + 20
    for corrupt_contents in contents[:500], contents[:offset] + b"\xff" * 20 + contents[offset + 20 :]:
        path.write_bytes(corrupt_contents)
        with pytest.raises(ValueError, match="corrupt"):
            read_field(path)
