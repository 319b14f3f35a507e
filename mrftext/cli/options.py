"""Options that several commands share."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer
from typer import Option

import mrftext as mrf

# Typer does not export this class, and its defining module depends on Typer's version.
UsageError: Any = typer.BadParameter.__base__


class ModelName(StrEnum):
    """The values of ``--model``."""

    ISING = "ising"
    EXTENDED_ISING = "extended-ising"
    SISIM = "sisim"
    AUTOLOGISTIC = "autologistic"


class Grids(StrEnum):
    """The values of ``--grids``."""

    STACK = "stack"
    MERGE = "merge"


ModelOption = Annotated[ModelName, Option("--model", case_sensitive=False, help="The family of models.")]
TorusOption = Annotated[bool, Option("--torus", help="Join opposite edges of the lattice.")]
WorkersOption = Annotated[int | None, Option(min=1, metavar="N", help="By default, one for each core.")]
EncodingOption = Annotated[str | None, Option(metavar="NAME", help="The encoding of text, such as cp1250.")]
ShapeOption = Annotated[
    str | None, Option("--shape", metavar="ROWSxCOLUMNS", help="The shape of a single column of values.")
]
GridsOption = Annotated[
    Grids | None, Option(case_sensitive=False, help="How to read grids that blank lines separate.")
]
VariableOption = Annotated[
    str | None, Option(metavar="NAME", help="Which array of an .npz, or variable of a GSLIB file, to read.")
]
PositiveOption = Annotated[str | None, Option(metavar="LABEL", help="The response or class that means 1.")]


def create_model(
    model_name: ModelName, shape: tuple[int, ...], is_torus: bool, **model_options: Any
) -> mrf.Model:
    """Return a model of the family `model_name` on a lattice of `shape`, with every parameter 0."""
    model_classes: dict[ModelName, Callable[..., mrf.Model]] = {
        ModelName.ISING: mrf.Ising,
        ModelName.EXTENDED_ISING: mrf.ExtendedIsing,
        ModelName.SISIM: mrf.Sisim,
        ModelName.AUTOLOGISTIC: mrf.Autologistic,
    }
    lattice = mrf.Lattice(shape, boundary="torus" if is_torus else "free")
    return model_classes[model_name](lattice, **model_options)


def parse_parameter_values(option: str, texts: list[str] | None) -> dict[str, float]:
    """Parse the ``NAME=VALUE`` arguments of `option`. The model validates the names."""
    values: dict[str, float] = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if name in values:
            raise UsageError(f"{option} gives {name} twice")
        try:
            values[name] = float(value if name else "")
        except ValueError:
            raise UsageError(f"{option} takes NAME=VALUE, such as beta=0.5, not {text!r}") from None
    return values


def parse_shape(text: str) -> tuple[int, int]:
    """Return the rows and columns in the value of ``--shape``. One number gives a square."""
    match = re.fullmatch(r"(\d+)(?:\s*[xX×,]\s*(\d+))?", text.strip())
    if match is None:
        raise UsageError(f"--shape takes rows and columns, such as 48x64, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def select_given_options(**options: Any) -> dict[str, Any]:
    """Return the `options` that are not None, so that the library's defaults apply to the others."""
    return {name: value for name, value in options.items() if value is not None}
