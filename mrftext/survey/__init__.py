"""Fit an autologistic regression to a table with a row for each site (book: *Autologistic regression*).

The guide *Your own data* shows its use.

Reading order:

1. `survey`: the mapping between a table's rows and a model's sites.
2. `neighbourhood`, `layout`, `graph_layouts` and `labels`: the lattice or graph, from coordinates, polygons
   or an adjacency.
3. `formulas`, `covariates` and `design`: from a formula to a design matrix.
4. `missing_values`: the sites to condition on when a covariate or a response is missing.
5. `fitting`: estimation and prediction.
"""

from mrftext.survey.fitting import SurveyFit, fit_survey
from mrftext.survey.survey import Survey

__all__ = ["Survey", "SurveyFit", "fit_survey"]
