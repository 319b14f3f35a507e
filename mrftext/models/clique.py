"""Cliques of any shape and order (book: *The models*)."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from mrftext.models.base import pair_names_with_values
from mrftext.models.linear import LinearModel
from mrftext.theory.lattice import validate_sites
from mrftext.theory.polynomial import Term
from mrftext.theory.sites import Sites


class CliqueModel(LinearModel):
    """The model with one parameter for each clique type.

    log q = sum over types k of theta_k × (the sum of the potential over the cliques of type k)

    Parameters
    ----------
    sites : (int, int), Lattice or Graph
        A shape is converted to a free lattice.
    cliques : dict or list
        The clique types, by parameter name; those of a list are named ``theta_0``, ``theta_1`` and so on.
        Each is a list of offsets, whose potential is the product of its sites; or a `Term`, for
        any other potential or for site-wise weights; or a list of Terms that share the parameter.
        On a graph, a table of site indices replaces the offsets.
    theta : float, array_like or dict
        One value for all types, one for each, or values by name.

    Examples
    --------
    >>> from mrftext import CliqueModel, Term
    >>> from mrftext.theory import agreement
    >>> square = [(0, 0), (0, 1), (1, 0), (1, 1)]
    >>> model = CliqueModel((2, 3), {"ones": square, "equal": Term(square, agreement(4))}, [0.2, 1.0])
    >>> model.statistics([[0, 0, 1], [0, 0, 1]])
    array([0., 1.])
    """

    def __init__(
        self,
        sites: Sites | Sequence[int],
        cliques: Mapping[str, Any] | Sequence[Any],
        theta: ArrayLike | Mapping[str, float] = 0.0,
    ) -> None:
        sites = validate_sites(sites)
        if not isinstance(cliques, Mapping):
            cliques = {f"theta_{index}": clique_type for index, clique_type in enumerate(cliques)}
        if not cliques:
            raise ValueError("a CliqueModel needs at least one clique type in cliques")
        self._terms_by_name = {
            name: [term.placed_on(sites) for term in _convert_to_terms(clique_type)]
            for name, clique_type in cliques.items()
        }
        if isinstance(theta, Mapping):
            values = dict.fromkeys(cliques, 0.0) | dict(theta)
        else:
            values = pair_names_with_values("theta", list(cliques), theta)
        super().__init__(sites, **values)

    def features(self) -> dict[str, list[Term]]:
        """Return the terms of each clique type."""
        return {name: list(terms) for name, terms in self._terms_by_name.items()}


def _convert_to_terms(clique_type: Any) -> list[Term]:
    """Return the terms of one entry of the `cliques` argument of `CliqueModel`."""
    if isinstance(clique_type, Term):
        return [clique_type]
    is_sequence = isinstance(clique_type, Sequence)
    if is_sequence and clique_type and all(isinstance(item, Term) for item in clique_type):
        return list(clique_type)
    return [Term(clique_type)]
