"""Read the files that a GIS saves beside a raster: ``.aux.xml``, ``.msk``, ``.prj`` and a world file.

Their names derive from the raster's name, never from its contents, and no path inside one is followed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
lazy from xml.etree import ElementTree

import numpy as np
lazy import affine

from mrftext._arguments import Array
from mrftext.files import limits
from mrftext.files.rasters.datasets import combine_masks, find_no_data, open_tiff_page
from mrftext.files.rasters.tiff_pages import list_tiff_pages

_MAX_SIDECAR_BYTES = 2**24


@dataclass
class Sidecars:
    """What the sidecars of one raster declare.

    Attributes
    ----------
    no_data_values : dict
        The no-data value of each band that has one, by its index from 0.
    scales, offsets : dict
        The scale and the offset of each band that has one. They override those in the raster.
    mask_path : Path or None
        A TIFF file with 0 at unobserved sites.
    transform, crs_text
        The affine transform and the WKT of the coordinate system. They override those in the raster.
    """

    no_data_values: dict[int, float] = field(default_factory=dict)
    scales: dict[int, float] = field(default_factory=dict)
    offsets: dict[int, float] = field(default_factory=dict)
    mask_path: Path | None = None
    transform: Any = None
    crs_text: str | None = None

    def compute_mask(self, bands: Array) -> Array | None:
        """Return the mask of unobserved sites in `bands`, which has three axes, or None if there is none."""
        masks = [self._read_mask_file(bands.shape)]
        if self.no_data_values:
            no_data_mask = np.zeros(bands.shape, bool)
            for index, band in enumerate(bands):
                if (band_mask := find_no_data(band, self.no_data_values.get(index))) is not None:
                    no_data_mask[index] = band_mask
            masks.append(no_data_mask)
        return combine_masks(bands.shape, *masks)

    def apply_scaling(
        self, bands: Array, mask: Array | None, dataset: Any, missing: float | None
    ) -> tuple[Array, Array | None]:
        """Return `bands` of `dataset` after scaling, and `mask` with the sites that stored `missing`."""
        indices = range(len(bands))
        scales = np.reshape([self.scales.get(k, dataset.scales[k]) for k in indices], (-1, 1, 1))
        offsets = np.reshape([self.offsets.get(k, dataset.offsets[k]) for k in indices], (-1, 1, 1))
        if (scales == 1).all() and not offsets.any():
            return bands, mask
        return bands * scales + offsets, combine_masks(bands.shape, mask, find_no_data(bands, missing))

    def compute_image_mask(self, image: Any) -> Array | None:
        """Return the mask of the pixels of a Pillow image that are unobserved in every channel."""
        if any(scale != 1 for scale in self.scales.values()) or any(self.offsets.values()):
            raise ValueError(
                "the image's .aux.xml file has a scale or an offset; convert the image to GeoTIFF, "
                "as with gdal_translate"
            )
        if self.mask_path is None and not self.no_data_values:
            return None
        mask = self.compute_mask(np.moveaxis(np.atleast_3d(np.asarray(image)), -1, 0))
        return None if mask is None else mask[: 1 if image.mode == "LA" else 3].all(axis=0)

    def _read_mask_file(self, shape: tuple[int, ...]) -> Array | None:
        """Return the mask in `mask_path`, which must have one band or the raster's `shape`."""
        if self.mask_path is None:
            return None
        with _prefix_errors_with_sidecar(self.mask_path):
            page = list_tiff_pages(self.mask_path)[0]
            with open_tiff_page(self.mask_path, page.offset) as dataset:
                limits.check_layer_shape(dataset.shape, shape[1:])
                if dataset.count not in (1, shape[0]):
                    raise ValueError(f"it has {dataset.count} bands, but the raster has {shape[0]}")
                return dataset.read() == 0


def read_sidecars(path: Path) -> Sidecars:
    """Return the declarations of the ``.msk`` and ``.aux.xml`` files of the raster at `path`."""
    sidecars = Sidecars(mask_path=_find_file(path, f"{path.suffix}.msk"))
    if (metadata_path := _find_file(path, f"{path.suffix}.aux.xml")) is None:
        return sidecars
    with _prefix_errors_with_sidecar(metadata_path):
        root = ElementTree.fromstring(_read_bytes(metadata_path).strip() or b"<PAMDataset/>")
        shared_values = root.findtext("Metadata/MDI[@key='NODATA_VALUES']", "").split()
        sidecars.no_data_values = dict(enumerate(map(float, shared_values)))
        for band in root.iterfind("PAMRasterBand"):
            for tag, values in (
                ("NoDataValue", sidecars.no_data_values),
                ("Scale", sidecars.scales),
                ("Offset", sidecars.offsets),
            ):
                if text := band.findtext(tag):
                    values[int(band.get("band", "1")) - 1] = float(text)
        if text := root.findtext("GeoTransform"):
            sidecars.transform = affine.Affine.from_gdal(*map(float, text.split(",")))
        sidecars.crs_text = root.findtext("SRS") or None
    return sidecars


def read_world_file(path: Path) -> Any:
    """Return the affine transform in the world file of the TIFF file at `path`, or None if it has none."""
    if (world_path := _find_world_file(path)) is None:
        return None
    with _prefix_errors_with_sidecar(world_path):
        return affine.loadsw(_read_bytes(world_path).decode("utf-8-sig").replace(",", "."))


def read_projection_file(path: Path) -> str | None:
    """Return the text of the ``.prj`` file of the raster at `path`, or None if it has none."""
    if (projection_path := _find_file(path, ".prj")) is None:
        return None
    with _prefix_errors_with_sidecar(projection_path):
        return _read_bytes(projection_path).decode("utf-8-sig").strip() or None


def reject_stale_sidecars(path: Path) -> None:
    """Raise if a sidecar of an earlier file at `path` would change the meaning of a new one."""
    sidecars = read_sidecars(path)
    if sidecars != Sidecars():
        sidecar_name = sidecars.mask_path.name if sidecars.mask_path else f"{path.name}.aux.xml"
        raise ValueError(
            f"the sidecar {sidecar_name} would override the mask, scale or georeferencing of the new file; "
            "delete it, or choose another path"
        )


def reject_stale_world_file(path: Path) -> None:
    """Raise if a world file would apply to a new TIFF file at `path` that has no transform of its own."""
    if world_path := _find_world_file(path):
        raise ValueError(
            f"the world file {world_path.name} would set the position and orientation of {path.name}; "
            "delete it, or choose another path"
        )


def _find_world_file(path: Path) -> Path | None:
    """Return the path of the world file of the TIFF file at `path`, or None if it has none."""
    return _find_file(path, ".tfw", f"{path.suffix}w", ".wld")


def _find_file(path: Path, *suffixes: str) -> Path | None:
    """Return the first regular file that is `path` with one of `suffixes`, in lower or upper case."""
    for suffix in suffixes:
        for variant in (suffix, suffix.upper()):
            candidate = path.with_name(path.stem + variant)
            if candidate != path and candidate.is_file():
                return candidate
    return None


def _read_bytes(path: Path) -> bytes:
    """Return the contents of a sidecar of at most `_MAX_SIDECAR_BYTES`."""
    if (byte_count := path.stat().st_size) > _MAX_SIDECAR_BYTES:
        raise ValueError(f"{byte_count:,} bytes exceed the limit of {_MAX_SIDECAR_BYTES:,}")
    return path.read_bytes()


@contextmanager
def _prefix_errors_with_sidecar(path: Path) -> Iterator[None]:
    """Convert the errors of parsing the sidecar at `path` to a ValueError that names it."""
    try:
        yield
    except (ValueError, TypeError, SyntaxError, LookupError, OSError) as error:
        raise ValueError(f"cannot read the sidecar {path.name}: {error}; repair or delete it") from None
