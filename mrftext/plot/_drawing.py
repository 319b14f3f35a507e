"""Draw a colour at each site: as a square on a lattice, and as a disc on a graph."""

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.collections import LineCollection

from mrftext._arguments import Array
from mrftext.plot._arguments import get_or_create_axes
from mrftext.theory.fields import find_first_index
from mrftext.theory.graph import Graph
from mrftext.theory.sites import Sites

_LINE_COLOUR = "0.6"
#: Grid lines are drawn between the sites of a lattice with at most this many rows and columns.
_MAX_GRID_LINE_SIDE = 24


def draw_sites(colours: Array, sites: Sites | None, positions: ArrayLike | None, ax: Axes | None) -> Axes:
    """Draw `colours`, which has the shape of a field followed by an RGBA axis."""
    shape = colours.shape[:-1]
    if len(shape) == 1:
        return _draw_graph(colours, sites, positions, ax)
    if positions is not None:
        raise ValueError(f"positions are for a vector on a graph, but this field has shape {shape}")
    return draw_lattice(colours, ax)


def draw_colourbar(mappable: ScalarMappable, label: str, ax: Axes) -> None:
    """Draw the colour bar of `mappable` to the right of `ax`, with the same height."""
    ax.figure.colorbar(mappable, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=label)


def draw_lattice(image: Array, ax: Axes | None, first_index: int = 0) -> Axes:
    """Draw one square for each site, with rows and columns numbered from `first_index`."""
    ax = _prepare_tickless_axes(ax)
    row_edges, column_edges = (np.arange(side + 1) + first_index - 0.5 for side in image.shape[:2])
    extent = (column_edges[0], column_edges[-1], row_edges[-1], row_edges[0])
    ax.imshow(image, origin="upper", extent=extent, aspect="equal", interpolation="antialiased")
    if max(image.shape[:2]) <= _MAX_GRID_LINE_SIDE:
        ax.hlines(row_edges[1:-1], column_edges[0], column_edges[-1], color=_LINE_COLOUR, linewidth=0.5)
        ax.vlines(column_edges[1:-1], row_edges[0], row_edges[-1], color=_LINE_COLOUR, linewidth=0.5)
    return ax


def _draw_graph(colours: Array, sites: Sites | None, positions: ArrayLike | None, ax: Axes | None) -> Axes:
    """Draw one disc for each site, over the edges if `sites` is a `Graph`."""
    if positions is None:
        raise ValueError("a field on a graph needs positions=, with two coordinates for each site")
    points = np.asarray(positions, dtype=float)
    if points.shape != (len(colours), 2):
        raise ValueError(f"positions must have shape ({len(colours)}, 2), not {points.shape}")
    if not np.isfinite(points).all():
        raise ValueError(f"the position of site {find_first_index(~np.isfinite(points))[0]} is not finite")
    ax = _prepare_tickless_axes(ax)
    if isinstance(sites, Graph):
        ax.add_collection(LineCollection(list(points[sites.edges]), colors=_LINE_COLOUR, zorder=1))
    area = float(np.clip(6000 / len(points), 4, 160))
    ax.scatter(points[:, 0], points[:, 1], s=area, c=colours, edgecolors="black", linewidths=0.6, zorder=2)
    # Both axes have the same margin, so that neither has zero range if the points are collinear.
    margin = 0.1 * np.ptp(points, axis=0).max() or 1.0
    lower = points.min(axis=0) - margin
    upper = points.max(axis=0) + margin
    ax.set(xlim=(lower[0], upper[0]), ylim=(lower[1], upper[1]), aspect="equal")
    return ax


def _prepare_tickless_axes(ax: Axes | None) -> Axes:
    ax = get_or_create_axes(ax)
    ax.set(xticks=[], yticks=[])
    return ax
