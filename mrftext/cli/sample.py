"""The command ``mrftext sample``."""

import secrets
from pathlib import Path
from typing import Annotated

from typer import Option

import mrftext as mrf
from mrftext._atomic import write_atomically
from mrftext.cli.console import describe_fields, print_text
from mrftext.cli.options import (
    ModelName,
    ModelOption,
    TorusOption,
    WorkersOption,
    create_model,
    parse_parameter_values,
    parse_shape,
)
from mrftext.cli.outputs import FIELD_SUFFIXES, STACK_SUFFIXES, validate_output_path
lazy from mrftext.files.limits import check_array_shape, check_column_count
lazy from mrftext.files.writing import encode_field


def sample_fields(
    output_path: Annotated[
        Path,
        Option(
            "--out", metavar="FILE", help="Ends in .png, .csv, .tsv, .txt or, also for a stack, .tif or .npy."
        ),
    ],
    model_name: ModelOption = ModelName.ISING,
    shape_text: Annotated[
        str, Option("--shape", metavar="ROWSxCOLUMNS", help="One number gives a square.")
    ] = "64x64",
    parameter_texts: Annotated[
        list[str] | None,
        Option(
            "--param",
            metavar="NAME=VALUE",
            help="Set a parameter. May be repeated. The others are 0, or for sisim those of the study.",
        ),
    ] = None,
    size: Annotated[int | None, Option(min=1, metavar="N", help="Draw a stack of N fields.")] = None,
    is_torus: TorusOption = False,
    seed: Annotated[
        int | None, Option(min=0, metavar="S", help="By default a new one, which is shown.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="auto, exact, or a sampler such as gibbs.")] = "auto",
    workers: WorkersOption = None,
    overwrite: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Draw independent fields from a model, and save them."""
    shape = parse_shape(shape_text)
    output_path = output_path.expanduser()
    size = None if size == 1 and output_path.suffix.lower() != ".npy" else size
    _check_output_shape(output_path, shape, size)
    model = create_model(model_name, shape, is_torus)
    values = dict(zip(model.names, mrf.datasets.sisim_theta())) if model_name is ModelName.SISIM else {}
    model = model.with_params(**values | parse_parameter_values("--param", parameter_texts))
    seed = secrets.randbits(32) if seed is None else seed

    validate_output_path(output_path, "--out", FIELD_SUFFIXES, overwrite)
    sampler = mrf.choose_sampler(model, size, method=method, workers=workers)
    print_text(f"Model:   {model}\nSampler: {sampler}\nSeed:    {seed}")
    x = sampler.sample(size, rng=seed, workers=workers)
    write_atomically(output_path, encode_field(output_path, x), overwrite=overwrite)
    print_text(f"Wrote {output_path}: {describe_fields(x)}")


def _check_output_shape(output_path: Path, shape: tuple[int, int], size: int | None) -> None:
    """Raise before sampling if `write_field` would reject `size` fields of `shape` at `output_path`."""
    if size is not None and output_path.suffix.lower() not in STACK_SUFFIXES:
        raise ValueError(f"{output_path}: only a .tif or .npy file can store a stack of {size:,} fields")
    check_array_shape(shape if size is None else (size, *shape))
    if output_path.suffix.lower() not in (*STACK_SUFFIXES, ".png"):
        check_column_count(shape[1])
