"""Intervals and the bootstrap (book: *The likelihood*).

Reading order:

1. `bootstrap`: the parametric bootstrap.
2. `surface`: an objective and its gradient at any parameters.
3. `profile`: its maximum over the nuisance parameters.
4. `intervals`: normal and profile-likelihood intervals.
5. `profile_curve`: the profile on a grid, for a plot.
6. `correction`: the true log-likelihood of an approximate fit.
"""
