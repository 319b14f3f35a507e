"""Plots of fields, maps of probabilities and neighbourhoods (book: *Fields and cliques*)."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import to_rgba_array

from mrftext._arguments import Array
from mrftext.plot._drawing import draw_colourbar, draw_lattice, draw_sites
from mrftext.theory.fields import find_first_index, validate_fields
from mrftext.theory.lattice import validate_offsets, validate_sites
from mrftext.theory.sites import Sites

# Orange and blue are distinguishable from each other, and from every grey, under colour blindness.
UNOBSERVED_COLOUR = "#e69f00"
OUTSIDE_COLOUR = "#cfe3f5"
NEIGHBOUR_COLOUR = "#56b4e9"
#: The colours of state 0, state 1, an unobserved site and a site outside the region.
PALETTE = ("white", "black", UNOBSERVED_COLOUR, OUTSIDE_COLOUR)
UNOBSERVED_INDEX = PALETTE.index(UNOBSERVED_COLOUR)
OUTSIDE_INDEX = PALETTE.index(OUTSIDE_COLOUR)


def field(
    x: ArrayLike,
    *,
    sites: Sites | Sequence[int] | None = None,
    positions: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one field: 1 black, 0 white, unobserved sites orange, and pale blue outside a region.

    Parameters
    ----------
    x : array_like
        One field, coded 0/1 or ±1, with NaN or a mask at unobserved sites. Row 0 is drawn on top.
    sites : Lattice or Graph, optional
        Required to show a lattice's region or a graph's edges.
    positions : array_like of shape (sites, 2), optional
        The (horizontal, vertical) coordinates of each site, if `x` is a vector on a graph.
    ax : matplotlib.axes.Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from mrftext import plot
    >>> ax = plot.field([[1, 0], [np.nan, 1]], ax=Figure().subplots())
    >>> ax.images[0].get_array().shape
    (2, 2, 4)
    """
    sites = None if sites is None else validate_sites(sites)
    fields = validate_fields(x, sites)
    if fields.is_stacked or fields.values.ndim > 3:
        raise ValueError(f"x must be one field, not a stack of shape {np.shape(x)}; index it, as in x[0]")
    colour_indices = fields.values[0]
    if fields.missing is not None:
        colour_indices[fields.missing[0]] = UNOBSERVED_INDEX
    if sites is not None and sites.region is not None:
        colour_indices[~sites.region] = OUTSIDE_INDEX
    palette = to_rgba_array(list(PALETTE))
    if colour_indices.ndim == 2:  # an image may be large, and uint8 needs 1/8 of the memory of float64
        palette = np.rint(255 * palette).astype(np.uint8)
    return draw_sites(palette[colour_indices], sites, positions, ax)


def probabilities(p: ArrayLike, *, colourbar: bool = True, ax: Axes | None = None) -> Axes:
    """Draw a map of P(x_i = 1), on a fixed scale from white at 0 to black at 1. NaN is pale blue.

    Parameters
    ----------
    p : array_like of shape (rows, columns)
        Such as the result of ``model.conditional(x)``.
    colourbar : bool
        Whether to draw a colour bar beside the map.
    ax : matplotlib.axes.Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from mrftext import plot
    >>> plot.probabilities([[0.4, 0.6]], ax=Figure().subplots()).images[0].get_clim()
    (0.0, 1.0)
    """
    values: Array = np.ma.filled(np.ma.asarray(p, dtype=float), np.nan)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"p must have rows and columns, not shape {values.shape}")
    is_invalid = np.abs(values - 0.5) > 0.5 + 1e-9  # a sum of probabilities can round to just above 1
    if is_invalid.any():
        index = find_first_index(is_invalid)
        raise ValueError(f"p must lie between 0 and 1, but has {values[*index]} at {index}")
    ax = draw_lattice(values, ax)
    image = ax.images[-1]
    image.set(cmap=colormaps["gray_r"].with_extremes(bad=OUTSIDE_COLOUR), clim=(0, 1))
    if colourbar:
        draw_colourbar(image, "probability of black", ax)
    return ax


def neighbourhood(offsets: Iterable[Sequence[int]], *, ax: Axes | None = None) -> Axes:
    """Draw a site in black and its neighbours in blue.

    Parameters
    ----------
    offsets : list of (int, int)
        Offsets in rows and columns. Each implies its negative, since the neighbour relation is symmetric.
    ax : matplotlib.axes.Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from mrftext import plot
    >>> plot.neighbourhood([(0, 1), (1, 0)], ax=Figure().subplots()).get_xlim() == (-2.5, 2.5)
    True
    """
    offset_array = np.array(validate_offsets(offsets))
    if not offset_array.any(axis=1).all():
        raise ValueError("offsets must not contain (0, 0): a site is not its own neighbour")
    radius = int(np.abs(offset_array).max()) + 1
    colour_indices = np.zeros((2 * radius + 1, 2 * radius + 1), int)
    colour_indices[*(radius + offset_array).T] = 2
    colour_indices[*(radius - offset_array).T] = 2
    colour_indices[radius, radius] = 1
    palette = to_rgba_array(["white", "black", NEIGHBOUR_COLOUR])
    return draw_lattice(palette[colour_indices], ax, first_index=-radius)
