"""The position of a raster on a map, and the reordering of its rows and columns that puts north on top."""

from typing import Any, NamedTuple

import numpy as np

from mrftext._arguments import Array


class Orientation(NamedTuple):
    """The operations, in order, that convert the stored order of the last two axes to that of a field."""

    is_transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    def convert_to_field_order(self, array: Array) -> Array:
        """Return a view of the stored `array` with its top row and left column first."""
        array = np.swapaxes(array, -1, -2) if self.is_transposed else array
        return array[..., :: self.row_step, :: self.column_step]

    def convert_to_stored_order(self, array: Array) -> Array:
        """Return the view of `array` that inverts `convert_to_field_order`."""
        array = array[..., :: self.row_step, :: self.column_step]
        return np.swapaxes(array, -1, -2) if self.is_transposed else array


class Georeferencing(NamedTuple):
    """The stored shape of a raster and its position, in the terms of rasterio.

    Attributes
    ----------
    shape : tuple of int
    transform : Affine or None
        Maps a stored column and row to x and y.
    crs : CRS, str or None
        The coordinate system, or its WKT.
    gcps : list of GroundControlPoint or None
        The ground control points of a raster that has no `transform`.
    """

    shape: tuple[int, int]
    transform: Any = None
    crs: Any = None
    gcps: Any = None

    @property
    def has_position(self) -> bool:
        """Whether there is a transform, a coordinate system or a ground control point."""
        return self.transform is not None or bool(self.crs or self.gcps)

    def find_orientation(self) -> Orientation:
        """Return the orientation nearest to north on top and west on the left. Nothing is resampled."""
        if self.transform is None:
            return Orientation()
        x_per_column, x_per_row, _, y_per_column, y_per_row, _ = self.transform[:6]
        is_transposed = abs(x_per_row * y_per_column) > abs(x_per_column * y_per_row)
        x_step = x_per_row if is_transposed else x_per_column
        y_step = y_per_column if is_transposed else y_per_row
        return Orientation(is_transposed, -1 if y_step > 0 else 1, -1 if x_step < 0 else 1)


def get_georeferencing(dataset: Any) -> Georeferencing:
    """Return the georeferencing of a rasterio dataset, which has the identity for a missing transform."""
    gcps, gcp_crs = dataset.gcps
    transform = None if dataset.transform.is_identity else dataset.transform
    return Georeferencing(dataset.shape, transform, dataset.crs or gcp_crs, gcps or None)
