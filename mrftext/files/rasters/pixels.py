"""Interpret the pixels of an image without georeferencing: as integer labels, or as grey levels.

Labels keep their numbers. The value of a grey level is its darkness, from 0 for white to 1 for black.
"""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from mrftext._arguments import Array, validate_finite_number
from mrftext.files.options import ReadOptions
from mrftext.files.thresholding import LocatedValues, convert_to_field
from mrftext.theory.fields import find_first_index

#: The largest label. As grey levels, the numbers up to it would all be nearly black.
MAX_LABEL = 31


class Pixels(NamedTuple):
    """A decoded frame, or a stack of frames.

    Attributes
    ----------
    luminance : ndarray of uint8 or uint16
        0 for black.
    alpha : ndarray of uint8
        0 for a transparent pixel, and 255 for an opaque one.
    numbers : ndarray or None
        The stored grey level or palette index. None if a pixel has no single number, as in a colour image.
    may_be_labels : bool
        Whether the format can hold labels: it is lossless, and has at least 8 bits.
    is_greyscale : bool
        Whether the format has no colours or palette.
    is_alpha_mask : bool
        Whether the file declares that transparent pixels are unobserved, and not a background.
    """

    luminance: Array
    alpha: Array
    numbers: Array | None
    may_be_labels: bool
    is_greyscale: bool
    is_alpha_mask: bool = False

    def apply_mask(self, mask: Array | None) -> Pixels:
        """Return the pixels with those in `mask` declared unobserved."""
        if mask is None:
            return self
        return self._replace(alpha=self.alpha * ~mask, is_alpha_mask=True)


class ImageValues(LocatedValues):
    """Each pixel's darkness when composited over white, with NaN where it is fully transparent."""

    def mask_missing(self, missing: float | None) -> Self:
        """Replace with NaN the grey level nearest to the darkness `missing`, if it is within 1/255."""
        if missing is None:
            return self
        if not 0 <= validate_finite_number("missing", missing) <= 1:
            raise ValueError(
                f"in an image, missing is a darkness from 0 for white to 1 for black, not {missing:g}"
            )
        candidates = self.values[np.abs(self.values - missing) < 1 / 255]
        nearest_level = candidates[np.abs(candidates - missing).argmin()] if candidates.size else None
        return super().mask_missing(nearest_level)


class MaskedImageValues(ImageValues):
    """The values of an image whose metadata declares that transparent pixels are unobserved sites."""


def interpret_pixels(frames: Sequence[Pixels], options: ReadOptions) -> LocatedValues:
    """Return the stored numbers if they are labels or `options.positive` is set, and otherwise darkness."""
    pixels = _stack_frames(frames)
    if options.positive is not None:
        if pixels.numbers is None:
            raise ValueError(
                "positive selects a grey level or palette index, but the image has RGB colours; give a "
                "threshold (--threshold) of darkness, or save it with a palette"
            )
        return LocatedValues(pixels.numbers, mask=pixels.alpha == 0)
    if pixels.numbers is not None and _has_labels(pixels, pixels.numbers, options.missing):
        return LocatedValues(pixels.numbers, mask=pixels.alpha == 0)
    # A 16-bit file rarely stores its full-scale value, and may hold 8-bit levels.
    full_scale = 255 if pixels.luminance.max(where=pixels.alpha > 0, initial=0) <= 255 else 65535
    darkness = (1 - np.arange(65536) / full_scale)[pixels.luminance]
    if pixels.alpha.min() < 255:
        darkness *= np.append(np.nan, np.arange(1, 256) / 255)[pixels.alpha]
    return MaskedImageValues(darkness) if pixels.is_alpha_mask else ImageValues(darkness)


def convert_image_to_field(image: ImageValues, threshold: float | None) -> Array:
    """Return state 1 for black pixels.

    Raise if there are grey pixels and no `threshold`, or if the transparent pixels may be a background.
    """
    darkness = image.values
    if threshold is not None and not 0 <= validate_finite_number("threshold", threshold) < 1:
        raise ValueError(f"an image's threshold is a darkness, at least 0 and below 1, not {threshold:g}")
    if threshold is None and (is_grey := (darkness > 0) & (darkness < 1)).any():
        index = find_first_index(is_grey)
        midpoint = (np.nanmin(darkness) + np.nanmax(darkness)) / 2
        may_be_labels = darkness[is_grey].min() > 1 - (MAX_LABEL + 0.5) / 255
        missing_advice = ", and missing (--missing) to a code such as 255" if may_be_labels else ""
        raise ValueError(
            f"the pixel at {index} is neither black nor white: its darkness is {darkness[tuple(index)]:.3g}; "
            f"give a threshold (--threshold), such as {midpoint:.6g}, above which pixels become black, or "
            f"if the pixels are classes, set positive (--positive) to the number of one{missing_advice}"
        )
    field = convert_to_field(image, threshold)
    is_transparent = np.isnan(field)
    if (
        is_transparent.any()
        and not isinstance(image, MaskedImageValues)
        and not ((field == 0).any() and (field == 1).any())
    ):
        raise ValueError(
            f"the image has transparent pixels, the first at {find_first_index(is_transparent)}, and at most "
            "one colour, so they may be its background and not unobserved sites; save it on an opaque "
            "background"
        )
    return field


def _stack_frames(frames: Sequence[Pixels]) -> Pixels:
    """Return the only frame, or all `frames` on a leading axis, so that one interpretation serves them."""
    if len(frames) == 1:
        return frames[0]
    numbers = [frame.numbers for frame in frames if frame.numbers is not None]
    return Pixels(
        luminance=np.stack([frame.luminance for frame in frames]),
        alpha=np.stack([frame.alpha for frame in frames]),
        numbers=np.stack(numbers) if len(numbers) == len(frames) else None,
        may_be_labels=all(frame.may_be_labels for frame in frames),
        is_greyscale=all(frame.is_greyscale for frame in frames),
        is_alpha_mask=all(frame.is_alpha_mask for frame in frames),
    )


def _has_labels(pixels: Pixels, numbers: Array, missing: float | None) -> bool:
    """Return whether the observed `numbers` are at most `MAX_LABEL`. Raise if all 0 may also mean black."""
    is_observed = pixels.alpha == 255
    if not pixels.may_be_labels or pixels.alpha.any(where=~is_observed):
        return False
    # Above 1, `missing` is not a darkness, so it is a stored number such as 255.
    has_missing_code = isinstance(missing, Real) and float(missing) > 1
    if has_missing_code:
        is_observed &= numbers != missing
    max_number = numbers.max(where=is_observed, initial=0)
    if max_number > 0 or has_missing_code:
        return bool(0 < max_number <= MAX_LABEL)
    is_black = not pixels.luminance.any(where=is_observed)
    if is_black and pixels.is_greyscale and (pixels.is_alpha_mask or is_observed.all()):
        raise ValueError(
            "every pixel is 0, so the image may be an empty mask or all black; set positive (--positive) "
            "to 1 for a field of zeros, or to 0 for a field of ones"
        )
    return False
