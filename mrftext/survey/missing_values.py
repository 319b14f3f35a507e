"""Handle missing values by conditioning and marginalisation, without imputation (guide: *Your own data*).

A site that lacks a covariate has an unknown full conditional, but its response is observed and enters the
full conditionals of its neighbours. So the model is conditioned on that response. By the Markov property,
the other sites then do not depend on the missing covariate.

The likelihood sums over a missing response, unless the sum needs a missing covariate. It then conditions on
the observed boundary of that cluster of missing responses, which separates the cluster from the other sites.
"""

import numpy as np

from mrftext._arguments import Array
from mrftext.models.autologistic import Autologistic
from mrftext.survey.survey import Survey


def find_unknown_conditionals(survey: Survey, model: Autologistic) -> Array:
    """Return the mask of the sites whose full conditional depends on a missing covariate.

    In a centred model it includes the neighbours of a site that lacks one, since they depend on its mean.
    """
    return dilate_mask(survey.incomplete, model) if model.centred else survey.incomplete


def extend_to_observed_boundary(mask: Array, survey: Survey, model: Autologistic) -> Array:
    """Return the least superset of `mask` that contains all the neighbours of each of its unobserved sites.

    Within it, only observed sites are adjacent to the sites outside, so the states at which its unobserved
    sites are fixed have no effect.
    """
    if mask.any() and survey.unobserved.sum() == survey.sites.size:
        return survey.unobserved
    while ((dilated_mask := dilate_mask(mask & survey.unobserved, model)) & ~mask).any():
        mask = mask | dilated_mask
    return mask


def dilate_mask(mask: Array, model: Autologistic) -> Array:
    """Return the mask of the sites in `mask` and their neighbours."""
    if not mask.any():
        return mask
    # A NaN at a site propagates to the full conditionals of its neighbours.
    is_neighbour = np.isnan(model.with_params(lam=1.0).conditional(np.where(mask, np.nan, 0)))
    return mask | (is_neighbour if model.sites.region is None else is_neighbour & model.sites.region)


def condition_on_sites(model: Autologistic, mask: Array, field: Array) -> Autologistic:
    """Return `model` with the sites in `mask` fixed at their states in `field`, or at 0 where it is NaN."""
    return model.given(np.where(mask, field == 1, np.nan)) if mask.any() else model
