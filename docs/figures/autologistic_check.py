"""Draws from the fits with and without neighbours, compared with the survey."""

import matplotlib.pyplot as plt

import mrftext as mrf

survey = mrf.Survey(mrf.datasets.survey(), "present", ("easting", "northing"), "altitude + wetness + habitat")

_, axes = plt.subplots(2, 1, figsize=(7.5, 6))
for ax, (title, fixed) in zip(axes, {"logistic": {"lam": 0}, "autologistic": None}.items()):
    mrf.plot.goodness_of_fit(mrf.fit_survey(survey, fixed=fixed, rng=1), ax=ax)
    ax.set_ylabel(title, fontweight="bold")
axes[1].get_legend().remove()
