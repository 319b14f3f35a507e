"""Compressed text and workbooks."""

import bz2
import gzip
import io
import lzma
import tracemalloc
from compression import zstd
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import pytest

from mrftext.files import limits, read_field, read_table


def create_zip(contents, names=("survey/map.csv",)):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, contents)
    return buffer.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zip": create_zip,
}
each_compressor = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


@each_compressor
def test_compressed_text_is_read_as_plain_text(file_writer, compress):
    assert read_field(file_writer(compress(b"1,0,0\r\n1,1,0\r\n"))).tolist() == [[1, 0, 0], [1, 1, 0]]
    assert read_table(file_writer(compress(b"x;y\n1,5;2\n"))).to_dict("list") == {"x": [1.5], "y": [2]}


@each_compressor
def test_decompression_stops_at_size_limit(file_writer, monkeypatch, compress):
    path = file_writer(compress(b"0" * 2**22))
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2**16)
    with pytest.raises(ValueError, match="exceed the limit of 65,536"):
        read_field(path)


def test_decompression_allocates_no_more_than_size_limit(file_writer, monkeypatch):
    path = file_writer(gzip.compress(b"0" * 2**24))
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2**16)
    with pytest.raises(ValueError, match="exceed the limit"):
        read_field(path)  # resolves the lazy imports
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="exceed the limit"):
            read_field(path)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


@each_compressor
def test_truncated_archive_raises(file_writer, compress):
    with pytest.raises(ValueError, match="corrupt"):
        read_field(file_writer(compress(b"1,0,0\n1,1,0\n" * 50)[:-12]))


def test_zip_must_hold_one_file_apart_from_macos_metadata(file_writer):
    assert read_field(file_writer(create_zip("1,0\n", ["a.csv", "__MACOSX/._a.csv"]))).tolist() == [[1, 0]]
    with pytest.raises(ValueError, match=r"zip archive of 2 files \('a.csv', 'b.csv'\)"):
        read_field(file_writer(create_zip("1,0\n", ["a.csv", "b.csv"])))


def test_workbook_inside_zip_is_read(file_writer):
    buffer = io.BytesIO()
    pd.DataFrame({"x": [3]}).to_excel(buffer, index=False, engine="openpyxl")
    assert read_table(file_writer(create_zip(buffer.getvalue()))).to_dict("list") == {"x": [3]}
