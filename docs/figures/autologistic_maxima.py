"""Centring makes the external field non-monotonic in the intercept, so the objective has several maxima."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

_, (left, right) = plt.subplots(1, 2, figsize=(7.5, 2.8))
intercepts = np.linspace(-4, 4, 161)
left.axhline(0, color="0.8", linewidth=0.8)
for lam, linestyle, colour in [(0.5, ":", "#009e73"), (1.0, "--", "#d55e00"), (1.4, "-", "#0072b2")]:
    h = intercepts - 2 * lam * np.tanh(intercepts / 2)
    left.plot(intercepts, h, linestyle, color=colour, label=rf"$\lambda = {lam}$")
left.set(xlabel="intercept $b_0$", ylabel="external field $h$", ylim=(-1.5, 1.5))
left.legend(frameon=False)

torus = mrf.Lattice((32, 32), "torus")
x = mrf.sample(mrf.Autologistic(torus, lam=1.4), rng=1)
model = mrf.mple(mrf.Autologistic(torus, centred=True), x).model
intercepts = intercepts[abs(intercepts) <= 3.3]
objectives = [mrf.log_pseudolikelihood(model.with_params(intercept=value), x) for value in intercepts]
right.plot(intercepts, objectives, color="#0072b2")
right.set(xlabel="intercept $b_0$", ylabel="log pseudo-likelihood")
