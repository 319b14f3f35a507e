"""A field observed with noise (book: *Hidden fields*).

Since x_i is 0 or 1, log f(y_i | x_i) is linear in it. So the posterior is the prior with an external field
added, an ordinary model, and every sampler and recursion already works on it.
"""

from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.models.base import Model, validate_model
from mrftext.models.noise import Noise
from mrftext.theory.fields import Fields
from mrftext.theory.sites import Sites

#: Log-odds are clamped to this magnitude. Larger ones change no probability, and lose precision in sums.
_MAX_LOG_ODDS = 1e4


@dataclass(frozen=True, eq=False)
class HiddenField:
    """A field that follows `prior`, of which only a noisy copy y is observed.

    `log_likelihood`, `mle` and `restore` take this with y. Other functions take its `posterior`.

    Parameters
    ----------
    prior : Model
        The distribution of the latent field.
    noise : GaussianNoise or FlipNoise
        The distribution of each observation, given the state of its site.

    Examples
    --------
    >>> from mrftext import FlipNoise, HiddenField, Ising, marginals
    >>> hidden = HiddenField(Ising((1, 3), beta=2.0), FlipNoise(0.2))
    >>> marginals(hidden.posterior([[1, 0, 1]])).round(2)
    array([[0.75, 0.64, 0.75]])
    """

    prior: Model
    noise: Noise

    def __post_init__(self) -> None:
        validate_model(self.prior)
        if not isinstance(self.noise, Noise):
            raise TypeError(
                f"noise must be a noise model, such as FlipNoise(0.1) or GaussianNoise((0, 1), 0.5), "
                f"not {self.noise!r}"
            )
        if shared_names := set(self.prior.names) & set(self.noise.names):
            raise ValueError(
                f"the prior and the noise both have a parameter {shared_names.pop()!r}; rename the prior's"
            )

    @property
    def sites(self) -> Sites:
        """The prior's sites."""
        return self.prior.sites

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the prior's parameters, then those of the noise."""
        return self.prior.names + self.noise.names

    @property
    def theta(self) -> Array:
        """The values of the parameters, as an array."""
        return np.append(self.prior.theta, self.noise.theta)

    @property
    def params(self) -> pd.Series:
        """The parameters, as a pandas Series."""
        return pd.Series(self.theta, self.names)

    @property
    def polynomial(self) -> NoReturn:
        """Not defined, since a hidden field contains two models: its prior and its posterior."""
        raise TypeError("a HiddenField contains two models; pass its .prior or its .posterior(y)")

    def with_params(self, **values: float) -> Self:
        """Return a copy with some parameters of the prior or of the noise changed.

        Parameters
        ----------
        **values : float
            The new values, by parameter name.
        """
        for name in values:
            if name not in self.names:
                raise ValueError(f"there is no parameter {name!r}: this model has {', '.join(self.names)}")
        prior_values = {name: value for name, value in values.items() if name in self.prior.names}
        noise_values = {name: value for name, value in values.items() if name in self.noise.names}
        return type(self)(self.prior.with_params(**prior_values), self.noise.with_params(**noise_values))

    def posterior(self, y: ArrayLike) -> Model:
        """Return the distribution of the field given `y`. Its log Z minus the prior's is log p(y).

        Parameters
        ----------
        y : array_like
            One field-shaped array of observations, in which NaN marks an unobserved site.
        """
        observed = self.check(y)
        if observed.is_stacked:
            raise ValueError(f"posterior takes one image, not a stack of {len(observed)}")
        return self.posterior_of(observed)

    def check(self, y: ArrayLike) -> Fields:
        """Return `y` as a validated stack of observations."""
        return self.noise.check(y, self.sites)

    def seen(self, observed: Fields) -> Array:
        """Return the mask of the entries of a validated stack that are inside the region and not missing."""
        region = True if self.sites.region is None else self.sites.region
        is_site = np.broadcast_to(region, observed.values.shape)
        return is_site if observed.missing is None else is_site & ~observed.missing

    def posterior_of(self, observed: Fields) -> Model:
        """Return the posterior for a validated stack of one image."""
        y = observed.values[0]
        is_observed = self.seen(observed)[0]
        if not self.noise.theta[-1]:  # with no noise, the log-odds would be infinite
            return self.prior.given(np.where(is_observed, y, np.nan))
        table = self.noise.log_density(y) * is_observed
        log_density_0, log_density_1 = np.maximum(table, table.max(axis=0) - _MAX_LOG_ODDS)
        return self.prior.with_field(log_density_1 - log_density_0, log_density_0.sum())
