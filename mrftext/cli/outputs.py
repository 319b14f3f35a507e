"""Validate a command's output paths before its work starts, and select their georeferencing."""

import os
from collections.abc import Sequence
from pathlib import Path

from mrftext._atomic import check_writable
lazy from mrftext.files.reading import is_georeferenced
lazy from mrftext.files.writing import TIFF_SUFFIXES, validate_output

FIELD_SUFFIXES = (".csv", ".tsv", ".txt", ".png", ".tif", ".tiff", ".npy")
#: The formats that hold a stack of fields.
STACK_SUFFIXES = (".tif", ".tiff", ".npy")


def validate_output_path(path: Path, option: str, suffixes: Sequence[str], overwrite: bool) -> None:
    """Raise unless `path`, the value of `option`, has one of the `suffixes` and can be written."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        suffix_list = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise ValueError(f"{path}: {option} must name a file that ends in {suffix_list}")
    if not path.parent.is_dir():
        raise ValueError(f"{option}: there is no directory {path.parent}")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists; choose another name, or replace it with --force")
    check_writable(path, overwrite=overwrite)
    validate_output(path, suffixes, None)


def select_reference_raster(input_path: Path, output_path: Path) -> Path | None:
    """Return `input_path` if it has georeferencing that the format of `output_path` can store."""
    return (
        input_path if output_path.suffix.lower() in TIFF_SUFFIXES and is_georeferenced(input_path) else None
    )
