"""The dependence set of one site of a Markov mesh model (book: *The approximate recursion*)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.colors import ListedColormap, LogNorm, to_rgba

from mrftext.plot._drawing import draw_colourbar, draw_sites
from mrftext.plot.fields import OUTSIDE_COLOUR
from mrftext.recursions.approximation.markov_mesh import MarkovMesh

_ELIMINATED_COLOUR = "0.85"


def dependence(
    mesh: MarkovMesh,
    site: int | Sequence[int],
    *,
    positions: ArrayLike | None = None,
    colourbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a site in black, and colour the sites on which its conditional distribution depends.

    The colour gives the largest interaction with each. Sites that were eliminated before it are grey, and
    those that are fixed or lie outside a region are pale blue.

    Parameters
    ----------
    mesh : MarkovMesh
        The result of `approximate`.
    site : (int, int) or int
        The (row, column) on a lattice, or the index on a graph.
    positions : array_like of shape (sites, 2), optional
        The (horizontal, vertical) coordinates of each site of a graph.
    colourbar : bool
        Whether to draw a colour bar beside the map.
    ax : matplotlib.axes.Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    References
    ----------
    Tjelmeland, H. and Austad, H. (n.d.). An approximation for binary Markov random fields.

    The book's chapter *The approximate recursion*.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from mrftext import Ising, approximate, plot
    >>> ax = plot.dependence(approximate(Ising((9, 9), beta=0.4)), (4, 4), ax=Figure().subplots())
    >>> ax.images[0].get_array().shape
    (9, 9, 4)
    """
    if not isinstance(mesh, MarkovMesh):
        raise TypeError(f"mesh must be the result of approximate, not {type(mesh).__name__}")
    step = mesh.step(site)
    magnitudes = mesh.dependence(site).ravel()
    sites = mesh.polynomial.sites
    max_magnitude = max(magnitudes.max(), 10 * mesh.epsilon) or 1.0
    palette = ListedColormap(colormaps["YlOrRd"](np.linspace(0.15, 0.9, 256)))
    norm = LogNorm(mesh.epsilon or 1e-6 * max_magnitude, max_magnitude, clip=True)
    mappable = ScalarMappable(norm, palette)
    colours = np.tile(to_rgba(OUTSIDE_COLOUR), (magnitudes.size, 1))
    colours[mesh.order[:step]] = to_rgba(_ELIMINATED_COLOUR)
    colours[mesh.order[step:]] = to_rgba("white")
    colours[magnitudes > 0] = mappable.to_rgba(magnitudes[magnitudes > 0])
    colours[mesh.order[step]] = to_rgba("black")
    ax = draw_sites(colours.reshape(*sites.shape, 4), sites, positions, ax)
    if colourbar:
        draw_colourbar(mappable, "largest interaction", ax)
    return ax
