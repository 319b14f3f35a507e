"""Logistic regression with neighbours (book: *Autologistic regression*; Wolters 2016).

With z the coded value of x, and eta_i = b_0 + sum_r b_r s_ri the linear predictor,

    log q = sum_i eta_i z_i + lam * sum_{i~j} w_ij (z_i z_j - z_i mu_j - mu_i z_j)

The standard model has mu = 0 and is linear in its parameters. In the centred model mu_j is the mean of z_j
at lam = 0, which depends on the coefficients.
"""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, make_read_only, validate_finite_array
from mrftext.models.base import Model
from mrftext.theory.fields import find_first_index
from mrftext.theory.lattice import Lattice, validate_sites
from mrftext.theory.neighbourhoods import neighbour_offsets
from mrftext.theory.polynomial import Term
from mrftext.theory.sites import Cliques, Sites


class Autologistic(Model):
    """Autologistic regression, in any coding, standard or centred.

    logit P(x_i = 1 given the rest) = (high - low) × (b_0 + Σ_r b_r s_ri + lam × Σ_j (z_j - mu_j))

    The last sum is over the neighbours of i, each with its weight on a graph. The parameters are
    ``intercept``, one for each covariate, and ``lam``. A covariate may have any other name, so its
    coefficient is read as ``model.params[name]`` and never as an attribute.

    Parameters
    ----------
    sites : (int, int), Lattice or Graph
        A shape is converted to a free lattice.
    covariates : mapping of str to array_like, optional
        Each is shaped like a field. Values outside a region are ignored.
    coef : sequence or mapping of float, optional
        The intercept and then the covariates' coefficients, or some of them by name. The default is 0.
    lam : float
        The coupling between neighbours. In the default coding it is twice the Ising model's beta.
    coding : (float, float)
        The values (low, high) that z takes where x is 0 and 1. The default is symmetric in the two states,
        and gives the coefficients of logistic regression at ``lam=0``.
    centred : bool
        Whether mu_j is the mean of z_j at ``lam=0``, rather than 0.
    neighbours : {4, 8}
        On a lattice, 8 adds the diagonals. A graph has its own neighbours.

    References
    ----------
    Besag, J. E. (1974). Spatial interaction and the statistical analysis of lattice systems. Journal of
    the Royal Statistical Society, Series B.

    Wolters, M. A. (2016). Web demonstration accompanying "Better Autologistic Regression".

    Book: *Autologistic regression*.

    Examples
    --------
    >>> from mrftext import Autologistic
    >>> model = Autologistic((1, 3), {"wet": [[-1, 0, 1]]}, coef=[0, 2], lam=1)
    >>> model.endogenous().round(2)
    array([[0.12, 0.5 , 0.88]])
    >>> model.conditional([[1, 1, 1]]).round(2)
    array([[0.18, 0.73, 0.92]])
    """

    def __init__(
        self,
        sites: Sites | Sequence[int],
        covariates: Mapping[str, ArrayLike] | None = None,
        coef: ArrayLike | Mapping[str, float] | None = None,
        lam: float = 0.0,
        *,
        coding: Sequence[float] = (-0.5, 0.5),
        centred: bool = False,
        neighbours: int = 4,
    ) -> None:
        sites = validate_sites(sites)
        if centred not in (True, False):
            raise TypeError(f"centred must be True or False, not {centred!r}")
        self.coding = _validate_coding(coding)
        self.centred = bool(centred)
        self.neighbours = neighbours
        pairs = _list_neighbour_pairs(sites, neighbours)
        product_table = np.outer(self.coding, self.coding)
        sum_table = np.add.outer(self.coding, self.coding)
        # The potentials z_i, z_i z_j and z_i + z_j.
        self._site_term = Term(sites.singletons, self.coding)
        self._product_terms = [Term(pair, product_table, weight) for pair, weight in pairs]
        self._sum_terms = [Term(pair, sum_table, weight) for pair, weight in pairs]
        self._columns = {"intercept": np.ones(()), **_validate_covariates(covariates, sites)}
        super().__init__(sites, **_validate_coefficients(coef, list(self._columns)), lam=lam)

    def __getattr__(self, name: str) -> Any:
        if name != "intercept" and name in vars(self).get("_columns", ()):
            raise AttributeError(f"the coefficient of a covariate is read as model.params[{name!r}]")
        return super().__getattr__(name)

    def _get_repr_options(self) -> dict[str, Any]:
        defaults = {"coding": (-0.5, 0.5), "centred": False, "neighbours": 4}
        return {name: getattr(self, name) for name in defaults if getattr(self, name) != defaults[name]}

    @property
    def covariates(self) -> dict[str, Array]:
        """The covariates by name, with 0 outside a region."""
        return {name: column for name, column in self._columns.items() if name != "intercept"}

    @property
    def is_linear(self) -> bool:
        """Whether log q is linear in the parameters, as it is without centring."""
        return not self.centred

    def with_covariates(self, covariates: Mapping[str, ArrayLike]) -> Self:
        """Return the model with the same parameters, and new values for some or all of its covariates.

        Parameters
        ----------
        covariates : mapping of str to array_like
            Field-shaped arrays, under the names of existing covariates.

        Examples
        --------
        >>> from mrftext import Autologistic
        >>> model = Autologistic((1, 2), {"wet": [[0, 1]]}, coef={"wet": 2})
        >>> model.with_covariates({"wet": [[1, 2]]}).endogenous().round(2)
        array([[0.88, 0.98]])
        """
        columns = _validate_covariates(covariates, self.sites)
        for name in columns.keys() - self._columns.keys():
            raise ValueError(f"there is no covariate {name!r}: this model has {list(self.covariates)}")
        return self.with_regressors(columns)

    def regressors(self) -> dict[str, Array]:
        """Return the intercept's constant 1 and the covariates."""
        return dict(self._columns)

    def with_regressors(self, regressors: Mapping[str, Array]) -> Self:
        """Return the model with other columns in its linear predictor.

        Parameters
        ----------
        regressors : mapping of str to ndarray
            The new columns, by parameter name. Unlike in `with_covariates`, they are not validated.
        """
        return copy.replace(self, _columns={**self._columns, **regressors})  # type: ignore[return-value]

    def endogenous(self) -> Array:
        """Return P(x_i = 1) at each site for ``lam=0``: the prediction from the covariates alone."""
        return self.with_params(lam=0.0).conditional(self.offset.background)

    def terms(self) -> list[Term]:
        """Return the terms of log q."""
        predictor_term = self._site_term.with_coefficient(self._linear_predictor)
        lam = self._values["lam"]
        return [predictor_term, *(term.times(lam) for term in self._coupling_terms)]

    def derivatives(self) -> dict[str, list[Term]]:
        """Return the derivatives of log q. With centring they include those of mu, by the chain rule."""
        derivatives = {
            name: [self._site_term.with_coefficient(column)] for name, column in self._columns.items()
        }
        if self.centred:
            for name, terms in self._coupling_derivatives.items():
                derivatives[name] += [term.times(self.lam) for term in terms]
        return derivatives | {"lam": self._coupling_terms}

    def second_derivatives(self) -> dict[tuple[str, str], list[Term]]:
        """Return the second derivatives of log q, which all come from centring."""
        if not self.centred:
            return {}
        curvature = self.lam * self._mu_derivatives[2]
        name_pairs = list(combinations_with_replacement(self._columns, 2))
        arrays = [curvature * self._columns[first] * self._columns[second] for first, second in name_pairs]
        derivatives = dict(zip(name_pairs, self._build_centring_terms(arrays)))
        return derivatives | {(name, "lam"): terms for name, terms in self._coupling_derivatives.items()}

    @cached_property
    def _linear_predictor(self) -> Array:
        """The linear predictor eta. Without covariates it is a scalar, and the model is homogeneous."""
        return np.asarray(sum(self._values[name] * column for name, column in self._columns.items()))

    @cached_property
    def _mu_derivatives(self) -> tuple[Array, Array, Array]:
        """The mean of z at lam = 0, and its first two derivatives in eta."""
        low, high = self.coding
        half_range = (high - low) / 2
        tanh = np.tanh(half_range * self._linear_predictor)
        mu = (low + high) / 2 + half_range * tanh
        first_derivative = half_range**2 * (1 - tanh**2)
        second_derivative = -2 * half_range * tanh * first_derivative
        return mu, first_derivative, second_derivative

    @cached_property
    def _coupling_terms(self) -> list[Term]:
        """The terms that lam multiplies."""
        if not self.centred:
            return self._product_terms
        return self._product_terms + self._build_centring_terms([self._mu_derivatives[0]])[0]

    @cached_property
    def _coupling_derivatives(self) -> dict[str, list[Term]]:
        """The derivative of `_coupling_terms` in each coefficient."""
        arrays = [self._mu_derivatives[1] * column for column in self._columns.values()]
        return dict(zip(self._columns, self._build_centring_terms(arrays)))

    def _build_centring_terms(self, arrays: list[Array]) -> list[list[Term]]:
        """Return, for each array m, the terms of minus the sum over pairs of w_ij (z_i m_j + m_i z_j)."""
        if not self._linear_predictor.ndim:
            return [[term.times(-m) for term in self._sum_terms] for m in arrays]
        stack = np.array(arrays)
        stack *= -1.0 if self.sites.region is None else -1.0 * self.sites.region
        neighbour_sums = np.zeros_like(stack)
        for term in self._sum_terms:
            for position, values in zip((1, 0), self.sites.gather(term.cliques, stack)):
                weighted_values = term.coefficient * values if term.coefficient.ndim else values
                self.sites.scatter(term.cliques, position, weighted_values, neighbour_sums)
        return [[self._site_term.with_coefficient(coefficient)] for coefficient in neighbour_sums]


def _validate_coding(coding: Sequence[float]) -> tuple[float, float]:
    """Return `coding` as floats (low, high), or raise unless low < high."""
    values = validate_finite_array("each value of the coding", coding)
    if values.shape != (2,) or values[0] >= values[1]:
        raise ValueError(f"coding must be two numbers (low, high) with low < high, not {coding!r}")
    return float(values[0]), float(values[1])


def _list_neighbour_pairs(sites: Sites, neighbours: int) -> list[tuple[Cliques, Array | float]]:
    """Return the families of adjacent pairs for the `neighbours` option, each with its weights."""
    if neighbours not in (4, 8):
        raise ValueError(f"neighbours must be 4 or 8, not {neighbours!r}")
    if isinstance(sites, Lattice):
        return [(((0, 0), offset), 1.0) for offset in neighbour_offsets(neighbours)]
    if neighbours != 4:
        raise ValueError("neighbours=8 needs a lattice: on a graph, the edges define the neighbours")
    return sites.neighbour_pairs()


def _validate_covariates(covariates: Mapping[str, ArrayLike] | None, sites: Sites) -> dict[str, Array]:
    """Return read-only float copies, with 0 outside a region."""
    if covariates is None:
        return {}
    if not hasattr(covariates, "items"):
        raise TypeError(f"covariates must map names to arrays, not be a {type(covariates).__name__}")
    columns = {}
    for name, values in covariates.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of a covariate must be a string, not {name!r}")
        if name in ("intercept", "lam") or name in columns:
            raise ValueError(f"the model already has a parameter called {name!r}; rename that covariate")
        try:
            column: Array = np.ma.array(values, dtype=float, copy=True, order="C").filled(np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the covariate {name!r} must be an array of numbers: {error}") from None
        if column.shape != sites.shape:
            raise ValueError(f"the covariate {name!r} has shape {column.shape}, not a field's {sites.shape}")
        if sites.region is not None:
            column[~sites.region] = 0.0
        if not np.isfinite(column).all():
            index = find_first_index(~np.isfinite(column))
            raise ValueError(f"the covariate {name!r} is {column[tuple(index)]} at the site {index}")
        columns[name] = make_read_only(column)
    return columns


def _validate_coefficients(coef: Any, names: list[str]) -> dict[str, Any]:
    """Return the value in `coef` for each of `names`. A mapping may omit names, whose values are then 0."""
    if coef is None or hasattr(coef, "items"):
        values_by_name = {} if coef is None else dict(coef.items())
        for name in values_by_name.keys() - set(names):
            raise ValueError(f"coef has a value for {name!r}, but the coefficients are {names}")
        return dict.fromkeys(names, 0.0) | values_by_name
    values = np.atleast_1d(coef)
    if values.shape != (len(names),):
        raise ValueError(f"coef must contain one number for each of {names}, not have shape {values.shape}")
    return dict(zip(names, values.tolist()))
