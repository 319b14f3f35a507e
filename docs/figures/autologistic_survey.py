"""The simulated survey, and three predictions from its fit."""

import matplotlib.pyplot as plt

import mrftext as mrf

survey = mrf.Survey(mrf.datasets.survey(), "present", ("easting", "northing"), "altitude + wetness + habitat")
fit = mrf.fit_survey(survey, rng=1)

_, axes = plt.subplots(2, 2, figsize=(7.5, 5.2))
mrf.plot.field(survey.field, sites=survey.sites, ax=axes[0, 0]).set_title("data")
for ax, kind in zip(axes.flat[1:], ["endogenous", "marginal", "conditional"]):
    probabilities = survey.to_map(fit.predict_rows(kind))
    mrf.plot.probabilities(probabilities, colourbar=kind != "marginal", ax=ax).set_title(kind)
