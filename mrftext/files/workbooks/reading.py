"""Dispatch on the format of a workbook."""

import io
lazy import zlib
lazy from zipfile import BadZipFile, ZipFile

lazy from python_calamine import CalamineError

from mrftext.files.cells import Cells
from mrftext.files.compression import ZIP_SIGNATURE
from mrftext.files.limits import check_text_size
from mrftext.files.workbooks.sheets import Sheet, convert_sheet_to_cells
lazy from mrftext.files.workbooks.ods import read_ods_sheet
lazy from mrftext.files.workbooks.xls import read_xls_sheet
lazy from mrftext.files.workbooks.xlsx import read_xlsx_sheet

#: The file signatures of a zip archive (.xlsx and .ods) and of Excel's format before 2007 (.xls).
WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
#: The members that identify other formats in the same kind of archive.
_UNSUPPORTED_MEMBERS = {
    "xl/workbook.bin": "an .xlsb workbook",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
}


def read_workbook(contents: bytes, sheet: str | None) -> Cells:
    """Return the cells of `sheet`, or of the only non-empty sheet, without margins and comments."""
    try:
        read_sheet = _read_zipped_sheet if contents.startswith(ZIP_SIGNATURE) else read_xls_sheet
        return convert_sheet_to_cells(read_sheet(contents, sheet))
    except BadZipFile, CalamineError, zlib.error, EOFError, KeyError, OSError, RuntimeError, SyntaxError:
        raise ValueError(
            "the file is corrupt, password-protected, or an Office document that is not a workbook; "
            "save it as .xlsx or .csv"
        ) from None


def _read_zipped_sheet(contents: bytes, sheet: str | None) -> Sheet:
    """Return a sheet of an .xlsx or .ods workbook, after checking the decompressed size."""
    with ZipFile(io.BytesIO(contents)) as archive:
        check_text_size(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        for member_name, format_name in _UNSUPPORTED_MEMBERS.items():
            if member_name in names:
                raise ValueError(f"the file is {format_name}, which is not supported; export the data as CSV")
        read_sheet = read_ods_sheet if "content.xml" in names else read_xlsx_sheet
        return read_sheet(contents, archive, sheet)
