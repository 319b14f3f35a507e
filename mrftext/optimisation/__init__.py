"""Estimators and their uncertainty (book: *Pseudo-likelihood* to *Hidden fields*; thesis, 2.2 and 4.1).

Reading order:

1. `solvers`: Newton's method and the multistart search.
2. `parameters`: the free parameters of a fit.
3. `fit`, `summary` and `prediction`: the result of every estimator.
4. `pseudolikelihood`: `mple` and `mgple`.
5. `likelihood`: `mle` and the likelihood-ratio test.
6. `standardised_fit`: how both fit a regression with nearly collinear covariates.
7. `uncertainty`: profile-likelihood intervals and the bootstrap.
8. `image_fitting` and `restoration`: `restore`.
"""

lazy from mrftext.optimisation.fit import Fit
lazy from mrftext.optimisation.likelihood.decomposition import log_likelihood
lazy from mrftext.optimisation.likelihood.estimator import mle
lazy from mrftext.optimisation.likelihood.ratio_test import likelihood_ratio_test
lazy from mrftext.optimisation.pseudolikelihood.estimator import log_pseudolikelihood, mgple, mple

__all__ = ["Fit", "likelihood_ratio_test", "log_likelihood", "log_pseudolikelihood", "mgple", "mle", "mple"]
