"""Monte Carlo standard errors by the leave-one-out jackknife over replicates.

Nearly every result of a study is a smooth function of means over its replicates. A leave-one-out sum is the
total minus one replicate, so all n leave-one-out means together take O(n) time.
"""

from collections.abc import Callable

import numpy as np

from mrftext._arguments import Array


def estimate_jackknife_error(function: Callable[..., Array], *samples: Array) -> tuple[Array, Array]:
    """Return `function` of the means of `samples`, and its standard error.

    Parameters
    ----------
    function : callable
        Takes the mean of each sample. All have one leading batch axis, which it must preserve.
    *samples : ndarray
        With the replicates, of which there are at least two, on axis 0.

    Examples
    --------
    For the mean itself, this is the usual standard error:

    >>> import numpy as np
    >>> from mrftext.experiments.jackknife import estimate_jackknife_error
    >>> x = np.array([1.0, 2.0, 6.0])
    >>> print(*np.round([*estimate_jackknife_error(lambda mean: mean, x), x.std(ddof=1) / np.sqrt(3)], 4))
    3.0 1.5275 1.5275
    """
    n = len(samples[0])
    with np.errstate(all="ignore"):  # too few replicates give NaN, which the tables store as an empty cell
        value = function(*(sample.mean(axis=0, keepdims=True) for sample in samples))[0]
        leave_one_out_values = function(*((sample.sum(axis=0) - sample) / (n - 1) for sample in samples))
        return value, np.sqrt((n - 1) * leave_one_out_values.var(axis=0))
