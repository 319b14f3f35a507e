"""Write a field as text, a PNG image, a GeoTIFF or a NumPy file."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array
from mrftext._atomic import write_atomically
from mrftext.files.cells import prefix_errors_with_path
from mrftext.files.limits import check_array_shape, check_column_count
from mrftext.files.rasters.images import encode_png
from mrftext.files.rasters.sidecars import reject_stale_sidecars, reject_stale_world_file
from mrftext.files.rasters.tiff_writing import encode_tiff
from mrftext.files.reading import read_georeferencing
from mrftext.theory.fields import find_first_index, require_array, validate_fields

TIFF_SUFFIXES = (".tif", ".tiff")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}


def write_field(
    path: str | os.PathLike[str], x: ArrayLike, *, like: str | os.PathLike[str] | None = None
) -> None:
    """Write a field in a form that `read_field` reads back unchanged.

    Parameters
    ----------
    path : str or path
        The suffix selects the format: ``.csv``, ``.tsv``, ``.txt``, ``.png``, ``.tif`` or ``.npy``. A file
        that exists is replaced atomically: if the write fails, it keeps its old contents.
    x : array_like
        A field on a lattice. ``.tif`` and ``.npy`` can also hold a stack, and ``.npy`` a field on a graph.
        ``.tif`` can also hold probabilities, which `read_values` reads back.
    like : str or path, optional
        A GeoTIFF or an ESRI grid with the rows and columns of `x`, usually the file that was read. A
        ``.tif`` file takes its position, coordinate system and orientation.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from mrftext import read_field, write_field
    >>> with TemporaryDirectory() as directory:
    ...     write_field(Path(directory, "map.png"), [[1, 0, 0], [1, 1, 0]])
    ...     read_field(Path(directory, "map.png"))
    array([[1, 0, 0],
           [1, 1, 0]], dtype=int8)
    """
    path = Path(path).expanduser()
    write_atomically(path, encode_field(path, x, like))


def encode_field(path: Path, x: ArrayLike, like: str | os.PathLike[str] | None = None) -> bytes:
    """Return the contents of a file that holds `x`, in the format that the suffix of `path` selects."""
    suffix = validate_output(path, (*_SEPARATORS, ".png", *TIFF_SUFFIXES, ".npy"), like)
    if suffix in TIFF_SUFFIXES:
        if (probabilities := _convert_probabilities(x)) is not None:
            return encode_geotiff(path, probabilities, like, is_binary=False)
        return encode_geotiff(path, validate_fields(x).to_array(), like, is_binary=True)
    field = validate_fields(x).to_array()
    check_array_shape(field.shape)
    if suffix == ".npy":
        buffer = io.BytesIO()
        np.save(buffer, field)
        return buffer.getvalue()
    if field.ndim != 2:
        raise ValueError(
            f"a {suffix} file holds one field of rows and columns, not an array of shape {field.shape}; "
            "use .tif or .npy for a stack, and .npy for a graph"
        )
    return encode_png(field) if suffix == ".png" else _encode_text(field, _SEPARATORS[suffix])


def validate_output(path: Path, suffixes: Sequence[str], like: str | os.PathLike[str] | None) -> str:
    """Return the lower-case suffix of `path`, if it is one of `suffixes` and its format supports `like`."""
    suffix = path.suffix.lower()
    with prefix_errors_with_path(path):
        if suffix not in suffixes:
            raise ValueError(f"the file name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}")
        if like is not None and suffix not in TIFF_SUFFIXES:
            raise ValueError(f"like applies only to .tif, since a {suffix} file has no georeferencing")
        if suffix in (".png", *TIFF_SUFFIXES):
            reject_stale_sidecars(path)
    return suffix


def encode_geotiff(path: Path, values: Array, like: str | os.PathLike[str] | None, is_binary: bool) -> bytes:
    """Return the TIFF file of `values` for `path`, with the georeferencing of `like` unless that is None."""
    if like is None:
        reject_stale_world_file(path)
        return encode_tiff(values, None, is_binary)
    like_path = Path(like).expanduser()
    with prefix_errors_with_path(like_path):
        if (georeferencing := read_georeferencing(like_path)) is None:
            raise ValueError(
                "like must be a GeoTIFF or an ESRI grid, but this is another format or has no georeferencing"
            )
        return encode_tiff(values, georeferencing, is_binary)


def _convert_probabilities(x: ArrayLike) -> Array | None:
    """Return `x` as floats with NaN if some value is strictly between 0 and 1, and otherwise None."""
    require_array(x, "read_values")
    array: Any = np.ma.asanyarray(x)
    if array.dtype.kind != "f":
        return None
    values = array.astype(np.float32 if array.dtype.itemsize <= 4 else float).filled(np.nan)
    if not ((values > 0) & (values < 1)).any():
        return None
    if (is_invalid := (values < 0) | (values > 1)).any():
        index = find_first_index(is_invalid)
        raise ValueError(f"a probability must be from 0 to 1, but there is {values[tuple(index)]} at {index}")
    return values


def _encode_text(field: Array, separator: str) -> bytes:
    """Return one line for each row, without labels."""
    check_column_count(field.shape[1])
    symbols = np.array(["0", "1", "NA"])
    buffer = io.BytesIO()
    for row_index, row in enumerate(field):
        cells = symbols[np.nan_to_num(row, nan=2).astype(int)].tolist()
        if row_index == 0 and cells in (["0"], ["0", "1"]):
            cells[0] = "0.0"  # distinguishes the row from the default header of pandas
        buffer.write(f"{separator.join(cells)}\n".encode("ascii"))
    return buffer.getvalue()
