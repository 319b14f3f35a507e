"""Validate real-valued arrays with the shape of a field, such as the grey levels of an image."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mrftext.theory.fields import (
    Fields,
    convert_objects_to_floats,
    find_first_index,
    require_array,
    validate_fields,
)
from mrftext.theory.sites import Sites


def validate_measurements(y: ArrayLike, sites: Sites) -> Fields:
    """Validate `y` as `validate_fields` does, but accept any finite values.

    Examples
    --------
    >>> from mrftext import Lattice
    >>> from mrftext.theory.measurements import validate_measurements
    >>> validate_measurements([[0.3, float("nan")]], Lattice((1, 2))).values
    array([[[0.3, 0. ]]])
    """
    require_array(y, "files.read_values")
    try:
        masked_array = np.ma.asanyarray(y)
        array = np.asarray(masked_array)
        array = convert_objects_to_floats(array) if array.dtype == object else array.astype(float)
        array[np.ma.getmaskarray(masked_array)] = np.nan
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected a rectangular array of numbers: {error}") from None
    is_missing = np.isnan(array)
    template = validate_fields(np.where(is_missing, np.nan, 0), sites)
    values = np.where(is_missing if sites.region is None else is_missing | ~sites.region, 0, array)
    if np.isinf(values).any():
        index = find_first_index(np.isinf(values))
        raise ValueError(f"there is an infinite value at {index}; use NaN for a missing value")
    return replace(template, values=values.reshape(template.values.shape))
