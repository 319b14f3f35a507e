"""Agreeing pairs at any offsets (book: *The models*)."""

from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from mrftext.models.base import pair_names_with_values
from mrftext.models.linear import LinearModel
from mrftext.theory.lattice import validate_lattice, validate_offsets
from mrftext.theory.polynomial import Term
from mrftext.theory.potentials import agreement
from mrftext.theory.sites import Sites


class Pairwise(LinearModel):
    """The model with log q = alpha × (ones) + sum over s of beta_s × (agreeing pairs at offset s).

    Parameters
    ----------
    sites : (int, int) or Lattice
        A shape is converted to a free lattice.
    offsets : list of (int, int)
        An offset and its opposite give the same pairs, so list only one of them.
    alpha : float
        The external field: the increment to log q for each site in state 1.
    beta : float or array_like
        The couplings: one for all offsets, or one for each. They are named ``beta_1``, ``beta_2`` and so on.

    Examples
    --------
    >>> from mrftext import Pairwise
    >>> Pairwise((8, 8), [(0, 1), (1, 1)], beta=[0.5, -0.2])
    Pairwise(Lattice((8, 8)), alpha=0, beta_1=0.5, beta_2=-0.2)
    """

    def __init__(
        self,
        sites: Sites | Sequence[int],
        offsets: Iterable[Sequence[int]],
        alpha: float = 0.0,
        beta: ArrayLike = 0.0,
    ) -> None:
        self.offsets = tuple(validate_offsets(offsets))
        for index, (row, column) in enumerate(self.offsets):
            if {(row, column), (-row, -column)} & set(self.offsets[:index]):
                raise ValueError(f"the offset {(row, column)} or its opposite is listed twice; list one")
        names = [f"beta_{index + 1}" for index in range(len(self.offsets))]
        lattice = validate_lattice(sites, "Pairwise")
        super().__init__(lattice, alpha=alpha, **pair_names_with_values("beta", names, beta))

    def features(self) -> dict[str, list[Term]]:
        """Return the counts of sites in state 1 and of agreeing pairs at each offset."""
        pairs = [Term([(0, 0), offset], agreement()) for offset in self.offsets]
        return {name: [term] for name, term in zip(self.names, [Term(self.sites.singletons), *pairs])}
