"""Validation and defaults for the arguments that several plots take."""

from typing import Any

lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes

from mrftext.optimisation.fit import Fit


def validate_fit(fit: Any) -> Fit:
    """Return `fit`, or raise TypeError if it is not a `Fit`."""
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be the result of mle, mple or mgple, not {type(fit).__name__}")
    return fit


def get_or_create_axes(ax: Axes | None, figure_size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure of `figure_size` inches."""
    if ax is None:
        ax = plt.subplots(figsize=figure_size, layout="constrained")[1]
    return ax


def prepare_labelled_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Return `ax`, or the axes of a new figure, labelled with `xlabel` and `ylabel`."""
    ax = get_or_create_axes(ax)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax
