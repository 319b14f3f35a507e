"""Open a file that is not a raster or an array: a workbook or text."""

from pathlib import Path

from mrftext.files.cells import Cells
from mrftext.files.compression import read_contents, read_prefix
from mrftext.files.delimited import split_text
from mrftext.files.text import decode_file, normalise_line_endings
from mrftext.files.unsupported_formats import PREFIX_LENGTH, reject_binary_format, reject_text_format
from mrftext.files.workbooks import WORKBOOK_SIGNATURES, read_workbook


def is_workbook(path: Path) -> bool:
    """Return whether the decompressed contents have the signature of a workbook."""
    return read_prefix(path, 4) in WORKBOOK_SIGNATURES


def read_source(path: Path, sheet: str | None, encoding: str | None) -> Cells | str:
    """Return the cells of a workbook without titles and footnotes, or else the decoded text."""
    prefix = read_prefix(path, PREFIX_LENGTH)
    if prefix.startswith(WORKBOOK_SIGNATURES):
        return read_workbook(read_contents(path), sheet).strip_titles_and_footnotes()
    reject_binary_format(prefix)
    text = decode_file(path, encoding)
    reject_text_format(normalise_line_endings(text[:PREFIX_LENGTH]))
    return text


def read_cells(
    path: Path, *, sheet: str | None = None, encoding: str | None = None, has_header: bool = False
) -> Cells:
    """Return the unparsed cells of a workbook or of delimited text, without titles and footnotes."""
    source = read_source(path, sheet, encoding)
    return split_text(source, has_header) if isinstance(source, str) else source
