"""The free parameters of a hidden field: those of its prior, then those of its noise."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from mrftext._arguments import Array
from mrftext.models.hidden import HiddenField
from mrftext.optimisation.parameters.free_parameters import FreeParameters, validate_fixed_values
from mrftext.optimisation.parameters.label_symmetry import select_prior_parameters


class HiddenParameters:
    """The counterpart of `FreeParameters` for a `HiddenField`.

    Attributes
    ----------
    prior : FreeParameters
        The free parameters of the prior alone.
    basis : ndarray or None
        For `standardised` parameters, the matrix that maps them to the original ones.
    """

    is_linear = False
    basis: Array | None = None

    def __init__(self, model: HiddenField, fixed: Mapping[str, float] | None) -> None:
        self.fixed = validate_fixed_values(fixed)
        self.origin = model.with_params(**self.fixed)
        self.names = [name for name in model.names if name not in self.fixed]
        self.prior = select_prior_parameters(self.origin, self.fixed)

    @cached_property
    def standardised(self) -> HiddenParameters | None:
        """The same family with orthonormal regressors in the prior, or None if they are nearly so already."""
        prior = self.prior.standardised
        if prior is None or prior.basis is None:
            return None
        parameters = HiddenParameters(HiddenField(prior.origin, self.origin.noise), self.fixed)
        parameters.prior = prior
        parameters.basis = np.eye(len(self.names))
        parameters.basis[: len(prior.names), : len(prior.names)] = prior.basis
        return parameters

    def build_model(self, theta: Array) -> HiddenField:
        """Return the model at these values of the free parameters."""
        return self.origin.with_params(**dict(zip(self.names, theta.tolist())))


#: The free parameters of an ordinary model or of a hidden field.
type AnyParameters = FreeParameters | HiddenParameters


def get_prior_parameters(parameters: AnyParameters) -> FreeParameters:
    """Return the parameters of the Markov random field itself."""
    return parameters.prior if isinstance(parameters, HiddenParameters) else parameters
