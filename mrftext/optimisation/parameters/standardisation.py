"""Replace covariates by orthonormal combinations of them (book: *Autologistic regression*).

A year, or a northing in metres, is almost collinear with the intercept's column of ones. The information
matrix has the square of the design matrix's condition number, so rounding can make it singular. The fit
therefore uses columns X B that are orthonormal. That is the same family of models, and its coefficients
phi give theta = B phi.
"""

from collections.abc import Sequence

import numpy as np

from mrftext._arguments import Array
from mrftext._parallel import iterate_chunks
from mrftext.errors import build_no_estimate_error
from mrftext.models.base import Model

#: The regressors are unchanged if every eigenvalue of their normalised Gram matrix exceeds this.
_MIN_GRAM_EIGENVALUE = 0.5
#: Columns of norm 1 are collinear if they have a singular value below this.
_MIN_SINGULAR_VALUE = 1e-9
#: A chunk of every column then fits in the CPU cache.
_CHUNK_SITE_COUNT = 2**12


def standardise_regressors(model: Model, names: Sequence[str]) -> tuple[Model, Array] | None:
    """Return `model` with orthonormal regressors for `names`, and B; or None if they are well conditioned.

    Examples
    --------
    >>> from mrftext import Autologistic
    >>> from mrftext.optimisation.parameters.standardisation import standardise_regressors
    >>> model = Autologistic((1, 2), {"year": [[2020, 2022]]})
    >>> standardise_regressors(model, model.names)[0].covariates["year"].round(9)
    array([[-1.,  1.]])
    """
    regressors = {name: regressor for name, regressor in model.regressors().items() if name in names}
    is_free = model.offset.free
    if len(regressors) < 2 or not is_free.any():
        return None
    arrays = [np.broadcast_to(regressor, is_free.shape) for regressor in regressors.values()]
    columns = [each.reshape(-1) for each in arrays] if is_free.all() else [each[is_free] for each in arrays]
    site_count = len(columns[0])
    gram = np.zeros((len(columns), len(columns)))
    for start, stop in iterate_chunks(0, site_count, _CHUNK_SITE_COUNT):
        chunk = np.array([column[start:stop] for column in columns], float)
        gram += chunk @ chunk.T
    norms = np.sqrt(gram.diagonal())
    for name, norm in zip(regressors, norms):
        if norm == 0:
            raise build_no_estimate_error([name], "it is 0 at every site; drop it")
    if np.linalg.eigvalsh(gram / np.outer(norms, norms))[0] > _MIN_GRAM_EIGENVALUE:
        return None

    r_factor = np.zeros_like(gram)
    r_factor[:site_count] = np.linalg.qr(np.array(columns).T / norms, mode="r")
    _check_collinearity(list(regressors), r_factor)
    transform = np.linalg.inv(r_factor) * np.sign(r_factor.diagonal()) * site_count**0.5 / norms[:, None]
    # The transform is upper triangular, so an intercept that comes first remains a scalar.
    originals = list(regressors.values())
    orthonormal_regressors = {
        name: np.asarray(sum(transform[j, k] * originals[j] for j in range(k + 1)))
        for k, name in enumerate(regressors)
    }
    indices = [names.index(name) for name in regressors]
    basis = np.eye(len(names))
    basis[np.ix_(indices, indices)] = np.triu(transform)
    return model.with_regressors(orthonormal_regressors), basis


def _check_collinearity(names: list[str], r_factor: Array) -> None:
    """Raise if a column is a linear combination of earlier ones, given R of their QR factorisation."""

    def is_collinear(indices: list[int]) -> bool:
        return bool(np.linalg.svdvals(r_factor[:, indices])[-1] < _MIN_SINGULAR_VALUE)

    for last_index in range(1, len(names)):
        indices = list(range(last_index + 1))
        if not is_collinear(indices):
            continue
        # The message names a minimal collinear subset.
        for candidate in reversed(range(last_index)):
            subset = [index for index in indices if index != candidate]
            if is_collinear(subset):
                indices = subset
        *earlier_names, last_name = (names[index] for index in indices)
        raise build_no_estimate_error(
            [*earlier_names, last_name],
            f"they are collinear, since, to nine digits, {last_name} is a linear function of "
            f"{', '.join(earlier_names)}; drop one, or subtract the mean from a nearly constant covariate",
        )
