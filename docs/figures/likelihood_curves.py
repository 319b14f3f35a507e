"""The likelihood of the Hopkins map beside two pseudo-likelihoods."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

field = mrf.datasets.hopkins()
model = mrf.Ising(field.shape)
curves = [
    (mrf.mle(model, field), "likelihood", "black", "-", 0.11),
    (mrf.mple(model, field), "pseudo-likelihood", "#d55e00", "--", 0.085),
    (mrf.mgple(model, field, 3), "3 × 3 blocks", "#0072b2", "-.", 0.035),
]

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), width_ratios=[1, 1.8])
mrf.plot.field(field, ax=left)
for fit, label, colour, linestyle, half_width in curves:
    values = fit.model.beta + half_width * np.linspace(-1, 1, 21)
    mrf.plot.likelihood_curve(fit, values=values, ax=right, label=label, color=colour, linestyle=linestyle)
right.axhline(-1.92, color="grey", linestyle=":")
right.set(xlabel=r"$\beta$", ylim=(-5, 0.3))
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
