"""Read the bytes of a file that may be compressed with gzip, bzip2, xz or Zstandard, or be alone in a zip."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zlib
lazy from compression import zstd
lazy from zipfile import BadZipFile, ZipFile

from mrftext.files import limits

ZIP_SIGNATURE = b"PK\x03\x04"
_SIGNATURE_PATTERN = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ)|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<zip>PK\x03\x04)"
)
#: The members that identify a zip archive as an Office or OpenDocument file, which is not unpacked here.
_DOCUMENT_MEMBERS = {"[Content_Types].xml", "content.xml"}
_MACOS_METADATA_PATTERN = re.compile(r"__MACOSX/|(.*/)?\.DS_Store$")


def read_prefix(path: Path, byte_count: int) -> bytes:
    """Return the first `byte_count` bytes of the decompressed contents."""
    with _open_decompressed(path) as stream:
        return stream.read(byte_count)


def read_contents(path: Path) -> bytes:
    """Return the decompressed contents. Raise as soon as they exceed `MAX_TEXT_BYTES`."""
    limits.check_text_size(path.stat().st_size)
    with _open_decompressed(path) as stream:
        contents = stream.read(limits.MAX_TEXT_BYTES + 1)
    if len(contents) > limits.MAX_TEXT_BYTES:
        raise ValueError(
            f"the decompressed contents exceed the limit of {limits.MAX_TEXT_BYTES:,} bytes; use .npy"
        )
    return contents


@contextmanager
def _open_decompressed(path: Path) -> Iterator[IO[bytes] | BufferedIOBase]:
    """Yield a stream of the decompressed contents, and convert a decompression error to ValueError."""
    with path.open("rb") as file:
        match = _SIGNATURE_PATTERN.match(file.read(10))
        file.seek(0)
        if match is None:
            yield file
            return
        try:
            with _create_decompressor(file, str(match.lastgroup)) as stream:
                yield stream
        except (
            OSError, EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError,
        ) as error:  # fmt: skip
            raise ValueError(
                f"the {match.lastgroup} file is corrupt, truncated or encrypted ({error})"
            ) from None


def _create_decompressor(file: IO[bytes], compression: str) -> IO[bytes] | BufferedIOBase:
    """Return a stream that decompresses `file`."""
    match compression:
        case "gzip":
            return gzip.open(file, mode="rb")
        case "bzip2":
            return bz2.open(file, mode="rb")
        case "xz":
            return lzma.open(file, mode="rb")
        case "zstd":
            return zstd.open(file, mode="rb")
    return _open_zip_member(file)


def _open_zip_member(file: IO[bytes]) -> IO[bytes]:
    """Return the only member of a zip archive, or `file` itself if the archive is a workbook."""
    with ZipFile(file) as archive:
        if _DOCUMENT_MEMBERS & set(archive.namelist()):
            file.seek(0)
            return file
        names = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not _MACOS_METADATA_PATTERN.match(member.filename)
        ]
        if len(names) != 1:
            name_list = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
            raise ValueError(
                f"the file is a zip archive of {len(names)} files ({name_list}); extract the one to read"
            )
        limits.check_text_size(archive.getinfo(names[0]).file_size)
        return archive.open(names[0], mode="r")
