"""The sampling distribution of the pseudo-likelihood estimate, against two standard errors."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from scipy.stats import norm

import mrftext as mrf

beta = 0.4
model = mrf.Ising(mrf.Lattice((32, 32), boundary="torus"), beta)
fields = mrf.sample(model, 1000, rng=1)
estimates = [mrf.mple(model, x).model.beta for x in fields]

D = sum(np.roll(2 * fields - 1, step, axis) for step in (-1, 1) for axis in (1, 2))
p = expit(beta * D)
H = (p * (1 - p) * D**2).sum(axis=(1, 2)).mean()
J = ((fields - p) * D).sum(axis=(1, 2)).var()

_, ax = plt.subplots(figsize=(7, 3))
ax.hist(estimates, bins=30, density=True, color="#cccccc", label="estimates")
grid = np.linspace(0.25, 0.55, 300)
ax.plot(grid, norm.pdf(grid, beta, H**-0.5), "--", color="#d55e00", label="variance $1 / H$")
ax.plot(grid, norm.pdf(grid, beta, J**0.5 / H), color="#0072b2", label="variance $J / H^2$")
ax.set(xlabel=r"$\hat\beta$", ylabel="density")
ax.legend(frameon=False)
