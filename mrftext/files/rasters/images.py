"""Decode PNG, PBM, GIF, BMP and JPEG images, and encode PNG images, with Pillow."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy from PIL import Image, ImageOps, PngImagePlugin, PpmImagePlugin

from mrftext._arguments import Array
from mrftext.files import limits
from mrftext.files.options import ReadOptions
from mrftext.files.rasters.pixels import Pixels, interpret_pixels
from mrftext.files.rasters.sidecars import Sidecars, read_sidecars
from mrftext.files.thresholding import LocatedValues

#: Matches the file signatures of PNG, PBM (with PGM and PPM), JPEG, GIF and BMP.
IMAGE_SIGNATURE_PATTERN = re.compile(rb"\x89PNG|P[1-6]\s+[#\d]|\xff\xd8\xff|GIF8[79]a|BM....\0\0", re.DOTALL)
_PILLOW_FORMATS = ("PNG", "PPM", "JPEG", "GIF", "BMP")
# The PNG comments that the encoders write. Each declares that the pixels are grey levels and not labels.
_COMMENT_KEY = "Comment"
_MASK_COMMENT = "Transparent pixels are unobserved."
_PROBABILITY_COMMENT = "Darkness is probability."
# Pillow's raw modes for fewer than 8 bits, and for the 16-bit colour that it truncates to 8 bits.
_LOW_DEPTH_PATTERN = re.compile(r"1|[LP];[124]")
_DEEP_COLOUR_PATTERN = re.compile(r"(RGBA?|LA);16")


def read_image(path: Path, options: ReadOptions) -> LocatedValues:
    """Return the labels or the darkness of an image. Several frames are a stack."""
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            # Pillow warns about metadata, and about a size limit that is above MAX_SITE_COUNT.
            warnings.filterwarnings("ignore", module="PIL")
            image = Image.open(file, formats=_PILLOW_FORMATS)
            sidecars = read_sidecars(path)
            images = _iterate_netpbm_frames(image, file) if image.format == "PPM" else _iterate_frames(image)
            frames = [_decode_frame(frame, sidecars) for frame in images]
    except Image.DecompressionBombError:
        raise ValueError(f"the image exceeds the limit of {limits.MAX_SITE_COUNT:,} pixels") from None
    except (OSError, SyntaxError, EOFError, IndexError, struct.error) as error:
        raise ValueError(f"the image is corrupt, or in a format that Pillow cannot read ({error})") from None
    return interpret_pixels(frames, options)


def extract_pixels(image: Any, may_be_labels: bool, has_label_palette: bool) -> Pixels:
    """Return the pixels of a Pillow image. With `has_label_palette`, indices of colours may be labels."""
    alpha = np.full((image.height, image.width), 255, np.uint8)
    if image.mode[0] == "I":  # 16-bit greyscale, which Pillow's conversion would clip
        levels = np.asarray(image).astype(np.uint16)
        alpha[levels == image.info.get("transparency", -1)] = 0
        return Pixels(levels, alpha, levels, may_be_labels, is_greyscale=True)
    opaque_image = image
    if image.has_transparency_data:
        opaque_image = image.convert("RGBA")
        alpha = np.asarray(opaque_image.getchannel("A"))
    luminance = np.asarray(opaque_image.convert("L"))
    if image.mode == "1":
        return Pixels(luminance, alpha, (luminance == 0).view(np.uint8), False, is_greyscale=True)
    if image.mode in ("L", "LA"):
        return Pixels(luminance, alpha, luminance, may_be_labels, is_greyscale=True)
    colours = np.asarray(opaque_image.convert("RGB"))
    if not any((colours[..., channel] != luminance).any(where=alpha > 0) for channel in range(3)):
        return Pixels(luminance, alpha, luminance, may_be_labels, is_greyscale=False)
    indices = np.asarray(image) if image.mode == "P" else None
    return Pixels(luminance, alpha, indices, may_be_labels and has_label_palette, is_greyscale=False)


def encode_png(field: Array) -> bytes:
    """Return a 1-bit PNG image of `field`, or one with an alpha channel if some sites are unobserved."""
    is_missing = np.isnan(field)
    image = Image.fromarray(field != 1)
    if not is_missing.any():
        return _encode_image(image, None)
    alpha = Image.fromarray(~is_missing).convert("L")
    return _encode_image(Image.merge("LA", [image.convert("L"), alpha]), _MASK_COMMENT)


def encode_probability_png(probabilities: Array) -> bytes:
    """Return an 8-bit greyscale PNG image, with black for a probability of 1."""
    levels = np.rint(255 * (1 - probabilities)).astype(np.uint8)
    return _encode_image(Image.fromarray(levels), _PROBABILITY_COMMENT)


def _encode_image(image: Any, comment: str | None) -> bytes:
    """Return `image` in the PNG format, with `comment` in a text chunk."""
    metadata = PngImagePlugin.PngInfo()
    if comment is not None:
        metadata.add_text(_COMMENT_KEY, comment)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", pnginfo=metadata)
    return buffer.getvalue()


def _iterate_frames(image: Any) -> Iterator[Any]:
    """Yield `image` at each of its frames, after checking their total size."""
    # The further frames of a camera's JPEG file are previews.
    frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    first_shape = (image.height, image.width)
    limits.check_raster_shape(frame_count, first_shape)
    for index in range(frame_count):
        image.seek(index)
        limits.check_layer_shape((image.height, image.width), first_shape)
        yield image


def _iterate_netpbm_frames(image: Any, file: IO[bytes]) -> Iterator[Any]:
    """Yield each image of a PBM, PGM or PPM file. Pillow parses only the one at the file position."""
    first_shape = (image.height, image.width)
    offsets = [0]
    limits.check_raster_shape(1, first_shape)
    while _seek_next_netpbm_header(image, file):
        offsets.append(file.tell())
        limits.check_raster_shape(len(offsets), first_shape)
        image = PpmImagePlugin.PpmImageFile(file)
        limits.check_layer_shape((image.height, image.width), first_shape)
    # The decoder of the plain formats would parse the next header as pixels.
    for start, stop in pairwise([*offsets, file.seek(0, io.SEEK_END)]):
        file.seek(start)
        yield PpmImagePlugin.PpmImageFile(io.BytesIO(file.read(stop - start)))


def _seek_next_netpbm_header(image: Any, file: IO[bytes]) -> bool:
    """Move `file` to the header that follows the data of `image`, and return whether there is one."""
    decoder_name, _, data_offset, decoder_arguments = image.tile[0]
    if decoder_name != "ppm_plain":
        is_deep = image.mode == "I" or (decoder_name == "ppm" and decoder_arguments[-1] > 255)
        bits_per_pixel = 1 if image.mode == "1" else len(image.getbands()) * (16 if is_deep else 8)
        data_offset += image.height * ((image.width * bits_per_pixel + 7) // 8)
    file.seek(data_offset)
    for line in file:
        if (column := line.partition(b"#")[0].find(b"P")) >= 0:
            file.seek(column - len(line), io.SEEK_CUR)
            return True
    return False


def _decode_frame(image: Any, sidecars: Sidecars) -> Pixels:
    """Return the pixels of the current frame of `image`, in the orientation that its EXIF data give."""
    decoder_arguments = image.tile[0].args if image.tile else ""
    raw_mode = str(decoder_arguments[0] if isinstance(decoder_arguments, tuple) else decoder_arguments)
    has_low_depth = image.mode != "P" and _LOW_DEPTH_PATTERN.match(raw_mode)
    comment = image.info.get(_COMMENT_KEY)
    may_be_labels = not (
        has_low_depth or image.format in ("JPEG", "MPO") or comment in (_MASK_COMMENT, _PROBABILITY_COMMENT)
    )
    # Encoders that quantise a colour image order its palette arbitrarily, and use the least bit depth.
    has_label_palette = image.format == "PNG" and raw_mode == "P"
    image = ImageOps.exif_transpose(image)
    pixels = extract_pixels(image, may_be_labels, has_label_palette)
    if _DEEP_COLOUR_PATTERN.match(raw_mode) and not pixels.luminance.any():
        raise ValueError("the image has 16-bit channels with no level above 255; save it with one channel")
    pixels = pixels._replace(is_alpha_mask=comment == _MASK_COMMENT)
    return pixels.apply_mask(sidecars.compute_image_mask(image))
