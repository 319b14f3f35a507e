"""The profile likelihood of an ordered field, beside the quadratic that the normal interval assumes."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

x = np.ones((12, 12), int)
x[:3, :3] = 0
x[9:, 6:8] = 0
x[5, 8] = 0
fit = mrf.mle(mrf.ExtendedIsing(x.shape), x)
values = np.concatenate([np.linspace(-0.03, 0.05, 33), np.linspace(0.07, 0.4, 12)])
grid = np.linspace(-0.1, 0.4, 200)
quadratic = -0.5 * ((grid - fit.params["alpha"]) / fit.stderr["alpha"]) ** 2

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), width_ratios=[1, 1.8])
mrf.plot.field(x, ax=left)
mrf.plot.likelihood_curve(fit, "alpha", values=values, ax=right, label="profile", color="black")
right.plot(grid, quadratic, color="#d55e00", linestyle="--", label="quadratic")
for method, colour in ("profile", "black"), ("normal", "#d55e00"):
    right.plot(fit.conf_int(method=method).loc["alpha"], [-1.92, -1.92], "o", color=colour)
right.axhline(-1.92, color="grey", linestyle=":")
right.set(xlabel=r"$\alpha$", ylabel="log-likelihood less its maximum", ylim=(-3.2, 0.3))
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
