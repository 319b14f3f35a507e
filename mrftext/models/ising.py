"""The Ising model and its extension (book: *The models*; thesis, sections 2.1 and 3.1)."""

import math
from collections.abc import Sequence

from mrftext.models.linear import LinearModel
from mrftext.theory.lattice import HORIZONTAL, VERTICAL, validate_lattice
from mrftext.theory.polynomial import Term
from mrftext.theory.potentials import agreement
from mrftext.theory.sites import Sites

#: Above this beta, the Ising model on a large lattice is ordered: mostly in state 0 or mostly in state 1.
CRITICAL_BETA = math.log(1 + math.sqrt(2))


class Ising(LinearModel):
    """The model with log q = beta × (the number of neighbouring pairs that agree).

    Parameters
    ----------
    sites : (int, int), Lattice or Graph
        On a lattice each site has four neighbours. On a graph each pair counts with its weight.
    beta : float
        The coupling. Positive values favour clusters of one state, and negative values a chequerboard.

    References
    ----------
    Fauske, J. (2009). An empirical study of the maximum pseudo-likelihood for discrete Markov random
    fields. Master's thesis, Norwegian University of Science and Technology.

    Book: *The models*.

    Examples
    --------
    >>> from mrftext import Ising
    >>> float(Ising((2, 2), beta=0.5).log_q([[1, 1], [0, 1]]))
    1.0
    """

    def __init__(self, sites: Sites | Sequence[int], beta: float = 0.0) -> None:
        super().__init__(sites, beta=beta)

    def features(self) -> dict[str, list[Term]]:
        """Return the count of agreeing pairs."""
        return {"beta": [Term(pairs, agreement(), weight) for pairs, weight in self.sites.neighbour_pairs()]}


class ExtendedIsing(LinearModel):
    """The Ising model with an abundance parameter and a coupling for each direction.

    log q = alpha × (ones) + beta_h × (agreeing horizontal pairs) + beta_v × (agreeing vertical pairs)

    Parameters
    ----------
    sites : (int, int) or Lattice
        A shape is converted to a free lattice.
    alpha : float
        The external field: the increment to log q for each site in state 1.
    beta_h, beta_v : float
        The horizontal and the vertical coupling.

    References
    ----------
    Fauske, J. (2009). An empirical study of the maximum pseudo-likelihood for discrete Markov random
    fields. Master's thesis, Norwegian University of Science and Technology.

    Book: *The models*.

    Examples
    --------
    >>> from mrftext import ExtendedIsing
    >>> float(ExtendedIsing((2, 2), alpha=1.0, beta_h=0.1).log_q([[1, 1], [0, 0]]))
    2.2
    """

    def __init__(
        self, sites: Sites | Sequence[int], alpha: float = 0.0, beta_h: float = 0.0, beta_v: float = 0.0
    ) -> None:
        super().__init__(validate_lattice(sites, "ExtendedIsing"), alpha=alpha, beta_h=beta_h, beta_v=beta_v)

    def features(self) -> dict[str, list[Term]]:
        """Return the counts of sites in state 1 and of agreeing pairs in each direction."""
        return {
            "alpha": [Term(self.sites.singletons)],
            "beta_h": [Term(HORIZONTAL, agreement())],
            "beta_v": [Term(VERTICAL, agreement())],
        }
