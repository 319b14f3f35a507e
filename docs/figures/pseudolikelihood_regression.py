"""The Hopkins map, and the fraction of sites in state 1 for each sum D of neighbouring spins."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import mrftext as mrf

x = mrf.datasets.hopkins()
spins = np.pad(2 * x - 1, 1)
D = spins[:-2, 1:-1] + spins[2:, 1:-1] + spins[1:-1, :-2] + spins[1:-1, 2:]
values, counts = np.unique(D, return_counts=True)
beta = mrf.mple(mrf.Ising(x.shape), x).model.beta

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3), width_ratios=[1, 1.45])
mrf.plot.field(x, ax=left).set_title("Herb remains in 40 × 40 quadrats")
grid = np.linspace(-4.4, 4.4)
right.plot(grid, expit(beta * grid), color="#d55e00", label=rf"Ising, $\beta = {beta:.2f}$")
right.scatter(values, [x[value == D].mean() for value in values], s=counts / 2 + 4, color="#0072b2")
right.set(xlabel="$D_i$: black neighbours less white ones", ylabel="share of sites that are black")
right.set(ylim=(0, 1), xticks=values)
right.legend(frameon=False, loc="upper left")
