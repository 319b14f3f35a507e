"""Sisim, a geological texture with 24 neighbours (book: *The models*; thesis, section 3.2)."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from mrftext.models.base import pair_names_with_values
from mrftext.models.linear import LinearModel
from mrftext.theory.lattice import validate_lattice
from mrftext.theory.neighbourhoods import neighbour_offsets
from mrftext.theory.polynomial import Term
from mrftext.theory.sites import Sites


class Sisim(LinearModel):
    """The model with one parameter for sites in state 1, and one for pairs of them at each of 12 offsets.

    log q = −theta_0 × (ones) − sum over s of theta_s × (pairs of ones at offset s)

    The signs are the thesis's, so a *negative* theta_s is an attractive coupling.

    Parameters
    ----------
    sites : (int, int) or Lattice
        A shape is converted to a free lattice.
    theta : array_like of 13 floats
        Named ``theta_0`` to ``theta_12``. ``Sisim.offsets`` lists the offsets of ``theta_1`` onwards.

    References
    ----------
    Fauske, J. (2009). An empirical study of the maximum pseudo-likelihood for discrete Markov random
    fields. Master's thesis, Norwegian University of Science and Technology.

    Book: *The models*.

    Examples
    --------
    >>> from mrftext import Sisim
    >>> Sisim((5, 5)).with_params(theta_1=-1.0).params.head(3).to_dict()
    {'theta_0': 0.0, 'theta_1': -1.0, 'theta_2': 0.0}
    """

    offsets = neighbour_offsets(24)

    def __init__(self, sites: Sites | Sequence[int], theta: ArrayLike = 0.0) -> None:
        names = [f"theta_{index}" for index in range(13)]
        super().__init__(validate_lattice(sites, "Sisim"), **pair_names_with_values("theta", names, theta))

    def features(self) -> dict[str, list[Term]]:
        """Return minus the counts of ones, and of pairs of ones at each offset."""
        shapes = [self.sites.singletons, *([(0, 0), offset] for offset in self.offsets)]
        return {name: [Term(shape, coefficient=-1)] for name, shape in zip(self.names, shapes)}
