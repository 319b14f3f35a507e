"""Read NumPy's ``.npy`` and ``.npz`` files. The shape and dtype are checked before the data are read."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy_format

from mrftext.files.limits import check_array_shape
from mrftext.files.thresholding import LocatedValues

NPY_SIGNATURE = b"\x93NUMPY"
# NumPy rejects a header above 10,000 bytes, but only after it has read the declared length.
_MAX_HEADER_BYTES = 2**14


def is_npz(signature: bytes) -> bool:
    """Return whether `signature` starts a zip archive whose first member is a ``.npy`` file."""
    name_length = int.from_bytes(signature[26:28], "little")
    return signature.startswith(b"PK\x03\x04") and signature[30 : 30 + name_length].endswith(b".npy")


def read_npy(path: Path) -> LocatedValues:
    """Return the array in a ``.npy`` file."""
    with path.open("rb") as file:
        return _read_array(file)


def read_npz(path: Path, variable: str | None) -> LocatedValues:
    """Return the array named `variable` in an ``.npz`` file, or its only array if `variable` is None."""
    with _translate_decoding_errors():
        archive = ZipFile(path)
    with archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        member = members[_select_variable(list(members), variable)]
        # zipfile does not bound the output of its other decompressors.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError("the archive's compression is not deflate; save it with numpy.savez_compressed")
        with _translate_decoding_errors():
            file = archive.open(member, mode="r")
        with file:
            return _read_array(file)


def _select_variable(names: list[str], variable: str | None) -> str:
    """Return `variable` if it is one of `names`, or the only name if `variable` is None."""
    if {"format", "shape", "data"} <= set(names):
        raise ValueError("the file is a SciPy sparse matrix; use scipy.sparse.load_npz(path).toarray()")
    if variable is None and len(names) == 1:
        return names[0]
    if variable is None or variable not in names:
        cause = f"the file has {len(names)} arrays" if variable is None else f"there is no array {variable!r}"
        name_list = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
        raise ValueError(f"{cause}; set variable (--variable) to one of {name_list}")
    return variable


def _read_array(file: IO[bytes]) -> LocatedValues:
    """Return the array in the seekable `file`, if its header declares real numbers within the limits."""
    with _translate_decoding_errors():
        header = io.BytesIO(file.read(_MAX_HEADER_BYTES))
        is_version_1 = npy_format.read_magic(header) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        shape, _, dtype = read_header(header)
    check_array_shape(shape)
    if dtype.kind not in "biuf":
        raise ValueError(f"the array has dtype {dtype}, but must be a plain array of real numbers")
    with _translate_decoding_errors():
        file.seek(0)
        return LocatedValues(np.asarray(npy_format.read_array(file, allow_pickle=False)))


@contextmanager
def _translate_decoding_errors() -> Iterator[None]:
    """Convert the exceptions that NumPy and zipfile raise for an invalid file to ValueError."""
    try:
        yield
    except (ValueError, EOFError, SyntaxError, TokenError, BadZipFile, zlib.error, RuntimeError) as error:
        raise ValueError(f"the file is corrupt, or is not a plain array of numbers ({error})") from None
