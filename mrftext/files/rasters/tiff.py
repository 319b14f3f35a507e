"""Read a TIFF file with rasterio: as numbers if it is a GeoTIFF or an array, and otherwise as an image."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy from PIL import Image

from mrftext._arguments import Array
from mrftext.files import limits
from mrftext.files.options import ReadOptions
from mrftext.files.rasters.datasets import combine_masks, find_no_data, open_tiff_page
from mrftext.files.rasters.georeferencing import Georeferencing, Orientation, get_georeferencing
from mrftext.files.rasters.images import extract_pixels
from mrftext.files.rasters.pixels import MAX_LABEL, Pixels, interpret_pixels
from mrftext.files.rasters.sidecars import Sidecars, read_sidecars, read_world_file
from mrftext.files.rasters.tiff_pages import TiffPage, list_tiff_pages
from mrftext.files.thresholding import LocatedValues

#: The metadata item that distinguishes a stack of one field from a field.
STACK_TAG = "MRFTEXT_STACK"


class _Page(NamedTuple):
    """The decoded bands of a page in the order of a field, without its alpha band."""

    bands: Array
    mask: Array | None
    alpha: Array | None
    is_colour: bool
    palette: list[int] | None
    description: TiffPage


def read_tiff(path: Path, options: ReadOptions) -> LocatedValues:
    """Return the values with north on top. Several bands or pages are a stack."""
    descriptions = list_tiff_pages(path)
    sidecars = read_sidecars(path)
    with open_tiff_page(path, descriptions[0].offset) as dataset:
        georeferencing = _combine_georeferencing(path, dataset, sidecars)
        no_data_value = dataset.nodata
        is_stack = dataset.get_tag_item(STACK_TAG) is not None
        # A 1-bit image with only a world file is a scanned map.
        is_scan = descriptions[0].bit_depth == 1 and not get_georeferencing(dataset).has_position
        is_gis_raster = (georeferencing.has_position and not is_scan) or no_data_value is not None
        reader = _PageReader(path, georeferencing, sidecars, no_data_value, options.missing)
        pages = [reader.read_page(dataset, descriptions[0])]
    for description in descriptions[1:]:
        with open_tiff_page(path, description.offset) as dataset:
            pages.append(reader.read_page(dataset, description))
    if _is_image(pages, is_gis_raster or bool(sidecars.no_data_values)):
        return interpret_pixels([frame for page in pages for frame in _extract_frames(page)], options)
    return _stack_pages(pages, is_stack)


def read_tiff_georeferencing(path: Path) -> Georeferencing:
    """Return the georeferencing of the first page, without reading its values."""
    with open_tiff_page(path, list_tiff_pages(path)[0].offset) as dataset:
        return _combine_georeferencing(path, dataset, read_sidecars(path))


def _combine_georeferencing(path: Path, dataset: Any, sidecars: Sidecars) -> Georeferencing:
    """Apply GDAL's order of precedence: the ``.aux.xml`` file, the raster, and then the world file."""
    internal = get_georeferencing(dataset)
    transform = sidecars.transform or internal.transform or read_world_file(path)
    return internal._replace(transform=transform, crs=sidecars.crs_text or internal.crs)


class _PageReader(NamedTuple):
    """The properties of the first page and of the file, which apply to every page."""

    path: Path
    georeferencing: Georeferencing
    sidecars: Sidecars
    no_data_value: float | None
    missing: float | None

    def read_page(self, dataset: Any, description: TiffPage) -> _Page:
        """Return the bands of `dataset`, with the union of its no-data value, mask page and sidecars."""
        limits.check_layer_shape(dataset.shape, self.georeferencing.shape)
        orientation = self._find_orientation(dataset, description)
        bands = dataset.read()
        mask = combine_masks(
            bands.shape,
            find_no_data(bands, self.no_data_value if dataset.nodata is None else dataset.nodata),
            self._read_mask_page(description),
            self.sidecars.compute_mask(bands),
        )
        roles = [role.name for role in dataset.colorinterp]
        is_colour = (
            roles[:3] == ["red", "green", "blue"] and len(roles) <= 4 and not description.is_array_stack
        )
        alpha = None
        if _has_alpha_band(bands, mask, roles, description):
            alpha = orientation.convert_to_field_order(bands[-1])
            bands = bands[:-1]
            mask = None if mask is None else mask[:-1]
        bands, mask = self.sidecars.apply_scaling(bands, mask, dataset, self.missing)
        has_palette = roles[0] == "palette" and bands.dtype == np.uint8
        return _Page(
            orientation.convert_to_field_order(bands),
            None if mask is None else orientation.convert_to_field_order(mask),
            alpha,
            is_colour,
            [level for rgba in dataset.colormap(1).values() for level in rgba[:3]] if has_palette else None,
            description,
        )

    def _find_orientation(self, dataset: Any, description: TiffPage) -> Orientation:
        """Return the orientation from the first page's transform, or else from the Orientation tag."""
        if self.georeferencing.transform is None:
            return description.orientation
        page_transform = get_georeferencing(dataset).transform
        if self.sidecars.transform is None and page_transform not in (None, self.georeferencing.transform):
            raise ValueError("the pages differ in georeferencing; save each in a separate file")
        return self.georeferencing.find_orientation()

    def _read_mask_page(self, description: TiffPage) -> Array | None:
        """Return the page's internal mask, with True at unobserved sites."""
        if description.mask_offset is None:
            return None
        with open_tiff_page(self.path, description.mask_offset) as dataset:
            limits.check_layer_shape(dataset.shape, self.georeferencing.shape)
            return dataset.read() == 0


def _has_alpha_band(bands: Array, mask: Array | None, roles: list[str], description: TiffPage) -> bool:
    """Return whether the last band is transparency. By default, GDAL marks any fourth 8-bit band as such."""
    if len(bands) == 1 or roles[-1] != "alpha" or (description.is_array_stack and len(bands) == 4):
        return False
    if len(bands) != 4:
        return True
    has_labels = bands.max(where=True if mask is None else ~mask, initial=0) <= MAX_LABEL
    return bool(bands[-1].max() >= 255 and not has_labels)


def _is_image(pages: list[_Page], is_gis_raster: bool) -> bool:
    """Return whether the pages may hold grey levels or colours, which `interpret_pixels` then decides."""
    if any(page.bands.dtype not in (np.uint8, np.uint16) for page in pages):
        # Other types hold measurements, except for a black-and-white image that was converted to one.
        return not is_gis_raster and _is_black_and_white(pages)
    if not all(page.is_colour for page in pages):
        return not is_gis_raster
    is_grey = all((page.bands == page.bands[0]).all() for page in pages)
    max_value = max(page.bands.max(where=_find_observed(page), initial=0) for page in pages)
    if is_gis_raster:
        return is_grey and max_value > MAX_LABEL
    return is_grey or max_value > MAX_LABEL


def _is_black_and_white(pages: list[_Page]) -> bool:
    """Return whether every sample is 0 or 255, and some are 255."""
    if max(page.bands.max() for page in pages) != 255:
        return False
    return all(((page.bands == 0) | (page.bands == 255)).all() for page in pages)


def _find_observed(page: _Page) -> Array | bool:
    """Return the mask of observed samples, or True if all are."""
    return True if page.mask is None else ~page.mask


def _extract_frames(page: _Page) -> list[Pixels]:
    """Return the pixels of a colour page, or of each band of any other page."""
    bands = page.bands if page.bands.dtype == np.uint16 else page.bands.astype(np.uint8, copy=False)
    may_be_labels = page.description.bit_depth >= 8
    if page.is_colour and not (bands == bands[0]).all():
        colours = bands >> 8 if bands.max() > 255 else bands
        image = Image.fromarray(np.moveaxis(colours, 0, -1).astype(np.uint8))
        frames = [extract_pixels(image, may_be_labels=False, has_label_palette=False)]
    elif page.is_colour:
        frames = [_extract_band(bands[0], page, may_be_labels)._replace(is_greyscale=False)]
    else:
        frames = [_extract_band(band, page, may_be_labels) for band in bands]
    if page.alpha is not None:
        alpha = page.alpha >> 8 if page.alpha.dtype == np.uint16 and page.alpha.max() > 255 else page.alpha
        frames = [frame._replace(alpha=alpha.astype(np.uint8)) for frame in frames]
    if page.mask is None:
        return frames
    masks = page.mask.all(axis=0, keepdims=True) if page.is_colour else page.mask
    return [frame.apply_mask(mask) for frame, mask in zip(frames, masks)]


def _extract_band(band: Array, page: _Page, may_be_labels: bool) -> Pixels:
    """Return the pixels of one band of grey levels or palette indices."""
    bit_depth = page.description.bit_depth
    is_white_zero = page.description.is_white_zero
    # GDAL reports a palette for every 1-bit page, and for every page with 0 for white.
    if page.palette is not None and (bit_depth == 1 or not is_white_zero):
        image = Image.fromarray(band)
        image.putpalette(page.palette)
        image = image.convert("1", dither=Image.Dither.NONE) if _is_bilevel(page) else image
        return extract_pixels(image, may_be_labels, has_label_palette=True)
    levels = band if bit_depth >= 8 else np.rint(band * (255 / (2**bit_depth - 1))).astype(np.uint8)
    luminance = (255 if levels.max() <= 255 else 65535) - levels if is_white_zero else levels
    return Pixels(luminance, np.full(band.shape, 255, np.uint8), band, may_be_labels, is_greyscale=True)


def _is_bilevel(page: _Page) -> bool:
    """Return whether `page` has one bit, for black or white."""
    return page.palette in ([0, 0, 0, 255, 255, 255], [255, 255, 255, 0, 0, 0])


def _stack_pages(pages: list[_Page], is_stack: bool) -> LocatedValues:
    """Return the bands of all `pages` as numbers. One band has two axes, unless `is_stack` is true."""
    limits.check_raster_shape(sum(len(page.bands) for page in pages), pages[0].bands.shape[1:])
    masks = [
        combine_masks(page.bands.shape, page.mask, None if page.alpha is None else page.alpha == 0)
        for page in pages
    ]
    values = pages[0].bands
    mask = masks[0]
    if len(pages) > 1:
        values = np.concatenate([page.bands for page in pages])
        mask = np.concatenate(
            [np.zeros(page.bands.shape, bool) if mask is None else mask for page, mask in zip(pages, masks)]
        )
    index = slice(None) if is_stack or len(values) > 1 else 0
    return LocatedValues(values[index], mask=None if mask is None else mask[index])
