"""Read a field from a file in any supported format, which is detected from the contents, not the suffix."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrftext._arguments import Array
from mrftext.files.cell_formats import read_cell_values
from mrftext.files.cells import prefix_errors_with_path
from mrftext.files.options import ReadOptions
from mrftext.files.rasters.arrays import NPY_SIGNATURE, is_npz, read_npy, read_npz
from mrftext.files.rasters.esri import has_esri_header, read_esri_georeferencing, read_esri_grid
from mrftext.files.rasters.georeferencing import Georeferencing
from mrftext.files.rasters.images import IMAGE_SIGNATURE_PATTERN, read_image
from mrftext.files.rasters.pixels import ImageValues, convert_image_to_field
from mrftext.files.rasters.raw_formats import reject_raw_raster
from mrftext.files.rasters.tiff import read_tiff, read_tiff_georeferencing
from mrftext.files.rasters.tiff_pages import TIFF_SIGNATURES
from mrftext.files.shapes import apply_shape
from mrftext.files.thresholding import LocatedValues, convert_to_field

#: The number of leading bytes from which the format is detected.
_SIGNATURE_BYTES = 1024


def read_field(path: str | os.PathLike[str], *, threshold: float | None = None, **options: Any) -> Array:
    r"""Read a field from text, a workbook, an image, a GeoTIFF, an ESRI grid or a NumPy file.

    Most files need no options. An ambiguous file raises an error that names the option that resolves it.

    Parameters
    ----------
    path : str or path
        In a black-and-white image, black is 1 and a transparent pixel is unobserved. A raster, or an image
        of small integer labels, keeps its numbers, and several bands or pages are a stack. In text, NA or
        an empty cell is unobserved, and titles, comments, row labels and column labels are dropped.
    threshold : float, optional
        Values above this become 1, and the others 0. The value of a grey level is its darkness, from 0 for
        white to 1 for black. Without a threshold or `positive`, the file must be binary.
    **options
        missing : float
            The code for an unobserved site, such as -9999. Among grey levels it is a darkness.
        positive : str or float
            The class that becomes 1; the others become 0. In an image it is a stored number.
        shape : (int, int)
            The rows and columns into which a single column or row of values is arranged, row by row.
        variable : str
            The array of an ``.npz`` file, or the variable of a GSLIB file.
        encoding : str
            The encoding of text, such as "cp1250".
        sheet : str
            The sheet of a workbook to read.
        grids : {"stack", "merge"}
            Whether grids of one shape that blank lines separate are several fields or one.
        layout : {"grid", "table"}
            Whether a line holds a row of sites, or one site with its coordinates.
        labels : {"none", "top", "left", "both"}
            The position of a grid's labels.
        blank : {"skip", "unobserved"}
            How to interpret a row or column of empty cells in a grid.
        coords, response
            A table's columns, as for `Survey`. A cell of the grid that has no line is unobserved.

    Returns
    -------
    ndarray
        Of int8, or of floats with NaN if some sites are unobserved.

    Raises
    ------
    ValueError
        If the file is not binary, is ambiguous, or has more than 2^26 sites.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from mrftext import read_field
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "counts.csv")
    ...     _ = path.write_text("0;4;1\n2;NA;0\n")
    ...     read_field(path, threshold=0)
    array([[ 0.,  1.,  1.],
           [ 1., nan,  0.]])
    """
    path = Path(path).expanduser()
    read_options = ReadOptions(**options)
    with prefix_errors_with_path(path):
        located = _read_file(path, read_options, is_binary=threshold is None and read_options.missing is None)
        if isinstance(located, ImageValues):
            return convert_image_to_field(located, threshold)
        return convert_to_field(located, threshold)


def read_values(path: str | os.PathLike[str], **options: Any) -> Array:
    r"""Read the numbers in a file as `read_field` does, but do not convert them to two states.

    Parameters
    ----------
    path : str or path
        A file in any format that `read_field` reads.
    **options
        ``missing``, ``positive``, ``shape``, ``variable``, ``encoding``, ``sheet``, ``grids``, ``layout``,
        ``labels``, ``blank``, ``coords`` and ``response``, as for `read_field`.

    Returns
    -------
    ndarray of float
        NaN where a site is unobserved. The value of a grey level is its darkness, from 0 for white to 1 for
        black.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from mrftext.files import read_values
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "readings.csv")
    ...     _ = path.write_text("0,25;-1,5\n2;NA\n")
    ...     read_values(path)
    array([[ 0.25, -1.5 ],
           [ 2.  ,   nan]])
    """
    path = Path(path).expanduser()
    with prefix_errors_with_path(path):
        located = _read_file(path, ReadOptions(**options), is_binary=False).fill_mask()
        located.reject_missing_value_codes()
        return np.require(located.values, float, ["C", "W"])


def read_matrix(path: str | os.PathLike[str]) -> tuple[Array, Sequence[Sequence[str]]]:
    """Return the numbers in a grid, and its column labels and row labels, where present."""
    path = Path(path).expanduser()
    with prefix_errors_with_path(path):
        located = _read_file(path, ReadOptions(layout="grid", grids="merge"), is_binary=False).fill_mask()
    return np.array(located.values, float), located.labels


def read_georeferencing(path: Path) -> Georeferencing | None:
    """Return the position of a GeoTIFF or an ESRI grid, or None for any other file."""
    match _detect_format(path, _read_signature(path)):
        case "tiff":
            georeferencing = read_tiff_georeferencing(path)
            return georeferencing if georeferencing.has_position else None
        case "esri":
            return read_esri_georeferencing(path)
    return None


def is_georeferenced(path: Path) -> bool:
    """Return whether `path` can be the `like` of `write_field`."""
    with prefix_errors_with_path(path):
        return read_georeferencing(path) is not None


def _read_signature(path: Path) -> bytes:
    """Return the first `_SIGNATURE_BYTES` of the file."""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)


def _detect_format(path: Path, signature: bytes) -> str:
    """Return "npy", "npz", "tiff", "image" or "esri", or "cells" for any other file."""
    if signature.startswith(NPY_SIGNATURE):
        return "npy"
    if is_npz(signature):
        return "npz"
    if signature.startswith(TIFF_SIGNATURES):
        return "tiff"
    # A line of text, such as "P1 0 1", may match the PBM signature.
    is_text = signature.startswith(b"P") and path.suffix.lower() in (".csv", ".tsv", ".txt")
    if IMAGE_SIGNATURE_PATTERN.match(signature) and not is_text:
        return "image"
    return "esri" if has_esri_header(path) else "cells"


def _read_file(path: Path, options: ReadOptions, is_binary: bool) -> LocatedValues:
    """Dispatch on the file signature. `is_binary` is true if the caller expects only two distinct values."""
    signature = _read_signature(path)
    format_name = _detect_format(path, signature)
    if format_name == "cells":
        reject_raw_raster(path, signature)
        return read_cell_values(path, options, is_binary)
    if options.is_table:
        raise ValueError("the file is an image or an array, not a table with named columns")
    if options.variable is not None and format_name != "npz":
        raise ValueError("variable applies only to .npz and GSLIB files; index a stack to select one field")
    match format_name:
        case "npy":
            located = read_npy(path)
        case "npz":
            located = read_npz(path, options.variable)
        case "tiff":
            located = read_tiff(path, options)
        case "image":
            located = read_image(path, options)
        case _:
            located = read_esri_grid(path, options.encoding, options.missing)
    located = located.mask_missing(options.missing).select_class(options.positive)
    return located if options.shape is None else apply_shape(located.fill_mask(), options.shape)
