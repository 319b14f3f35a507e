"""List the pages of a TIFF file with tifffile, and check their total size without decompressing any.

GDAL does not report a page's orientation, and takes quadratic time to find each page by its number.
"""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

lazy import tifffile

from mrftext.files import limits
from mrftext.files.rasters.georeferencing import Orientation

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_INTEGER_PROPERTIES = (
    "imagelength", "imagewidth", "imagedepth", "tilelength", "tilewidth", "samplesperpixel", "photometric",
    "subfiletype",
)  # fmt: skip
# The values of TIFF's Orientation tag, other than the default.
_ORIENTATIONS = {
    2: Orientation(False, 1, -1),
    3: Orientation(False, -1, -1),
    4: Orientation(False, -1, 1),
    5: Orientation(True, 1, 1),
    6: Orientation(True, 1, -1),
    7: Orientation(True, -1, -1),
    8: Orientation(True, -1, 1),
}


class TiffPage(NamedTuple):
    """A page at full resolution.

    Attributes
    ----------
    offset, mask_offset : int
        The positions in the file of the page's directory, and of that of its mask if it has one.
    bit_depth : int
        The number of bits in a sample.
    is_white_zero : bool
        Whether a viewer shows the number 0 as white.
    is_array_stack : bool
        Whether tifffile wrote the bands from the first axis of an array. It marks three or four as RGB.
    orientation : Orientation
        From the Orientation tag.
    """

    offset: int
    bit_depth: int
    is_white_zero: bool
    is_array_stack: bool
    orientation: Orientation
    mask_offset: int | None = None


def list_tiff_pages(path: Path) -> list[TiffPage]:
    """Return the pages without overviews and thumbnails. Raise if they differ in shape or exceed a limit."""
    directories, declared_page_count = _read_directories(path)
    pages: list[TiffPage] = []
    images = []
    for directory in directories:
        if directory.is_reduced and len(directories) > 1:
            continue
        if directory.is_mask and pages:
            pages[-1] = pages[-1]._replace(mask_offset=directory.offset)
            continue
        images.append(directory)
        pages.append(_describe_page(directory))
    if not pages:
        raise ValueError("the TIFF file is corrupt: it has no page at full resolution")
    _check_sizes(images)
    if declared_page_count > len(pages) or any(image.imagedepth > 1 for image in images):
        raise ValueError(
            "the TIFF file stores several layers in one page, as a volume or a truncated ImageJ stack; "
            "save it with one page for each layer, or as .npy"
        )
    return pages


def _read_directories(path: Path) -> tuple[list[Any], int]:
    """Return tifffile's description of each directory, and the number of pages that the metadata declare."""
    # These flags keep tifffile from reading every directory when it opens a microscope's file.
    flags: dict[str, Any] = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}
    with path.open("rb") as file, _translate_tifffile_errors(), tifffile.TiffFile(file, **flags) as tiff:
        directories: list[Any] = list(islice(tiff.pages, limits.MAX_LAYER_COUNT + 1))
        for directory, name in product(directories, _INTEGER_PROPERTIES):
            if not isinstance(getattr(directory, name), int):
                raise ValueError(f"{name} is not an integer")
        if len(directories) > limits.MAX_LAYER_COUNT:
            declared_page_count = len(directories)
        else:
            # tifffile stops without an exception at a link to a directory beyond the end of the file.
            tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
            if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
                raise ValueError(f"page {len(directories) + 1} is truncated")
            declared_page_count = int((tiff.imagej_metadata or {}).get("images", 1))
            if '"truncated": true' in directories[0].description:
                declared_page_count = len(directories) + 1
    limits.check_layer_count(len(directories))
    return directories, declared_page_count


def _describe_page(directory: Any) -> TiffPage:
    """Return the properties of a tifffile page that affect the interpretation of its samples."""
    return TiffPage(
        offset=directory.offset,
        bit_depth=directory.bitspersample if isinstance(directory.bitspersample, int) else 8,
        is_white_zero=directory.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
        is_array_stack=directory.is_shaped and directory.planarconfig == tifffile.PLANARCONFIG.SEPARATE,
        orientation=_ORIENTATIONS.get(directory.tags.valueof("Orientation"), Orientation()),
    )


def _check_sizes(images: list[Any]) -> None:
    """Raise if the tifffile pages `images` differ in shape, or together exceed a limit."""
    shape = (images[0].imagelength, images[0].imagewidth)
    for image in images:
        limits.check_layer_shape((image.imagelength, image.imagewidth), shape)
    # The channels of a colour image are one site. `tiff` checks again if it reads them as a stack.
    limits.check_raster_shape(sum(map(_count_layers, images)), shape)
    bytes_per_site = sum(image.samplesperpixel * getattr(image.dtype, "itemsize", 8) for image in images)
    for tile_shape in {(image.tilelength, image.tilewidth) for image in images if image.is_tiled}:
        limits.check_tile_padding(shape, tile_shape, bytes_per_site)


def _count_layers(image: Any) -> int:
    """Return 1 for a tifffile page that may be an 8-bit or 16-bit colour image, or else its band count."""
    has_channels = image.photometric > tifffile.PHOTOMETRIC.MINISBLACK or any(image.extrasamples)
    is_image = has_channels and image.samplesperpixel <= 4 and image.dtype in ("uint8", "uint16")
    return 1 if is_image else image.samplesperpixel


@contextmanager
def _translate_tifffile_errors() -> Iterator[None]:
    """Convert tifffile's exceptions to ValueError, and discard its log records about unused metadata."""

    def reject_record(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(reject_record)
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError, OSError, struct.error) as error:
        raise ValueError(f"the TIFF file is corrupt ({error})") from None
    finally:
        logger.removeFilter(reject_record)
