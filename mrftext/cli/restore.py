"""The command ``mrftext restore``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import numpy as np

import mrftext as mrf
from mrftext._atomic import write_files_atomically
from mrftext.cli.console import describe_fields, print_text
from mrftext.cli.options import (
    EncodingOption,
    GridsOption,
    ModelName,
    ModelOption,
    PositiveOption,
    ShapeOption,
    TorusOption,
    UsageError,
    VariableOption,
    WorkersOption,
    create_model,
    parse_parameter_values,
    parse_shape,
    select_given_options,
)
from mrftext.cli.outputs import FIELD_SUFFIXES, STACK_SUFFIXES, select_reference_raster, validate_output_path
lazy from mrftext._arguments import Array
lazy from mrftext.files import read_values
lazy from mrftext.files.probabilities import PROBABILITY_SUFFIXES, encode_probabilities
lazy from mrftext.files.reading import is_georeferenced
lazy from mrftext.files.writing import encode_field


class NoiseName(StrEnum):
    """The values of ``--noise``."""

    FLIP = "flip"
    GAUSSIAN = "gaussian"


def restore_image(
    image_path: Annotated[
        Path, Argument(metavar="IMAGE", help="An image, a raster, a text grid or an array.")
    ],
    output_path: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="The restored image. By default IMAGE-restored.png or .tif."),
    ] = None,
    probabilities_path: Annotated[
        Path | None,
        Option(
            "--probabilities",
            metavar="FILE",
            help="A .png, .tif, .csv or .npy map. By default IMAGE-probabilities.png or .tif.",
        ),
    ] = None,
    noise_name: Annotated[
        NoiseName | None,
        Option(
            "--noise", case_sensitive=False, help="By default flip for two colours, and otherwise gaussian."
        ),
    ] = None,
    model_name: ModelOption = ModelName.ISING,
    fixed_texts: Annotated[
        list[str] | None,
        Option(
            "--fix", metavar="NAME=VALUE", help="Fix a parameter. May be repeated. The others are estimated."
        ),
    ] = None,
    use_joint_mode: Annotated[
        bool, Option("--joint", help="Write the most probable image, not each pixel's marginal mode.")
    ] = False,
    threshold: Annotated[
        float | None,
        Option(metavar="T", help="Values above T become 1. Among greys, black is 1 and white 0."),
    ] = None,
    missing: Annotated[
        float | None, Option(metavar="V", help="Read this value, or darkness, as unobserved.")
    ] = None,
    positive: PositiveOption = None,
    encoding: EncodingOption = None,
    shape_text: ShapeOption = None,
    grids: GridsOption = None,
    variable: VariableOption = None,
    is_torus: TorusOption = False,
    seed: Annotated[int, Option(min=0, metavar="S", help="Seeds all simulation.")] = 0,
    workers: WorkersOption = None,
    overwrite: Annotated[bool, Option("--force", help="Replace the two files if they exist.")] = False,
) -> None:
    """Restore a noisy image, and map the probability that each pixel is black."""
    image_path = image_path.expanduser()
    fixed = parse_parameter_values("--fix", fixed_texts)
    if noise_name is None and set(fixed) & {*mrf.GaussianNoise.names, *mrf.FlipNoise.names}:
        noise_name = NoiseName.FLIP if "p" in fixed else NoiseName.GAUSSIAN
    read_options = select_given_options(
        missing=missing,
        positive=positive,
        encoding=encoding,
        shape=None if shape_text is None else parse_shape(shape_text),
        grids=grids,
        variable=variable,
    )
    y, noise_name = _read_observations(image_path, noise_name, threshold, read_options)
    _check_noise_scale(y, fixed)
    noise = mrf.FlipNoise() if noise_name is NoiseName.FLIP else mrf.GaussianNoise()
    model = mrf.HiddenField(create_model(model_name, y.shape[-2:], is_torus), noise)
    output_path, probabilities_path = _resolve_output_paths(
        image_path, output_path, probabilities_path, y.ndim == 3, overwrite
    )

    print_text(f"Model:      {model_name} prior, {noise_name} noise")
    images = []
    probability_maps = []
    for observed in y.reshape(-1, *y.shape[-2:]):
        result = mrf.restore(model, observed, fixed, rng=seed, workers=workers)
        print_text(f"Parameters: {result.format_parameters()}")
        if len(fixed) < len(model.names):
            print_text(f"Method:     {result.method}")
        images.append(mrf.most_probable(result.model.posterior(observed)) if use_joint_mode else result.image)
        probability_maps.append(result.probabilities)
    x = np.reshape(images, y.shape)
    contents_by_path = {
        output_path: encode_field(output_path, x, select_reference_raster(image_path, output_path)),
        probabilities_path: encode_probabilities(
            probabilities_path,
            np.reshape(probability_maps, y.shape),
            select_reference_raster(image_path, probabilities_path),
        ),
    }
    write_files_atomically(contents_by_path, overwrite=overwrite)
    print_text(f"Wrote {output_path}: {describe_fields(x)}\nWrote {probabilities_path}")


def _resolve_output_paths(
    image_path: Path,
    output_path: Path | None,
    probabilities_path: Path | None,
    is_stack: bool,
    overwrite: bool,
) -> tuple[Path, Path]:
    """Return the validated values of ``--out`` and ``--probabilities``, with their defaults applied."""
    suffix = ".tif" if is_stack or is_georeferenced(image_path) else ".png"
    output_path = (output_path or image_path.with_name(f"{image_path.stem}-restored{suffix}")).expanduser()
    probabilities_path = probabilities_path or image_path.with_name(
        f"{image_path.stem}-probabilities{suffix}"
    )
    probabilities_path = probabilities_path.expanduser()
    if len({path.resolve() for path in (image_path, output_path, probabilities_path)}) < 3:
        raise ValueError("IMAGE, --out and --probabilities must be three different files")
    validate_output_path(output_path, "--out", STACK_SUFFIXES if is_stack else FIELD_SUFFIXES, overwrite)
    probability_suffixes = STACK_SUFFIXES if is_stack else PROBABILITY_SUFFIXES
    validate_output_path(probabilities_path, "--probabilities", probability_suffixes, overwrite)
    return output_path, probabilities_path


def _read_observations(
    image_path: Path, noise_name: NoiseName | None, threshold: float | None, read_options: dict[str, Any]
) -> tuple[Array, NoiseName]:
    """Return the grey levels or binary values of `image_path` and the noise model, and print a summary."""
    if threshold is not None and noise_name is NoiseName.GAUSSIAN:
        raise UsageError("--threshold makes the image binary, but --noise gaussian requires grey levels")
    if threshold is not None and "positive" in read_options:
        raise UsageError("--threshold contradicts --positive; omit one of them")
    y = read_values(image_path, **read_options)
    observed = y[~np.isnan(y)]
    if y.ndim == 1 or not observed.size:
        raise ValueError(
            f"{image_path}: IMAGE needs rows, columns (--shape) and an observed pixel; its shape is {y.shape}"
        )
    minimum = observed.min()
    maximum = observed.max()
    if minimum == maximum and minimum not in (-1, 0, 1) and threshold is None:
        raise ValueError(
            f"{image_path}: every pixel has the value {minimum:.4g}, so there is nothing to restore"
        )
    is_binary = _has_two_levels(observed)
    if noise_name is NoiseName.GAUSSIAN or (noise_name is None and threshold is None and not is_binary):
        shape_text = "×".join(map(str, y.shape))
        range_text = f"values from {minimum:.4g} to {maximum:.4g}"
        missing_count = y.size - observed.size
        print_text(f"Read {image_path}: {shape_text} sites, {range_text}, {missing_count:,} missing")
        return y, NoiseName.GAUSSIAN
    if threshold is None and is_binary and minimum < maximum:
        threshold = float(minimum + maximum) / 2
    y = mrf.read_field(image_path, threshold=threshold, **read_options)
    print_text(f"Read {image_path}: {describe_fields(y)}")
    return y, NoiseName.FLIP


def _has_two_levels(values: Array) -> bool:
    """Return whether at least 95% of the `values` are within 1/8 of their range of either extreme."""
    # A black-and-white image often has a few grey pixels, from antialiasing or from JPEG compression.
    # One outlier can widen the range until a low-contrast image passes, so the test is repeated between the
    # 1% and 99% quantiles.
    return all(
        np.mean(np.minimum(values - lower, upper - values) <= (upper - lower) / 8) >= 0.95
        for lower, upper in np.quantile(values, [[0, 1], [0.01, 0.99]], method="nearest")
    )


def _check_noise_scale(y: Array, fixed: dict[str, float]) -> None:
    """Raise if `fixed` has a noise parameter on the scale 0 to 255, while `y` lies between 0 and 1."""
    for name in mrf.GaussianNoise.names:
        if fixed.get(name, 0) > 5 and not ((y < 0) | (y > 1)).any():
            raise ValueError(
                f"{name}={fixed[name]:g} is outside the pixel scale, which is 0 for white to 1 for black"
            )
