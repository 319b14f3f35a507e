"""Traces and autocorrelations of two samplers on a 32 × 32 torus."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext import plot


def compute_magnetisation(x):
    return abs(2 * np.count_nonzero(x) / x.size - 1)


torus = mrf.Lattice((32, 32), "torus")
runs = {
    r"Gibbs, $\beta = 0.6$": (0.6, "gibbs", "0.4"),
    r"Gibbs, critical $\beta$": (mrf.CRITICAL_BETA, "gibbs", "#d55e00"),
    r"Swendsen–Wang, critical $\beta$": (mrf.CRITICAL_BETA, "swendsen-wang", "#0072b2"),
}
_, axes = plt.subplot_mosaic([[title, "lags"] for title in runs], figsize=(8, 4.6), width_ratios=[3, 2])
for title, (beta, method, colour) in runs.items():
    model = mrf.Ising(torus, beta)
    start = mrf.sample(model, rng=1)
    run = mrf.simulation.trace(model, start, 20_000, statistic=compute_magnetisation, method=method, rng=2)
    ax = plot.trace(run, ax=axes[title], color=colour)
    ax.set(title=title, xlim=(0, 1500), ylim=(0, 1), xlabel="", ylabel="$|m|$")
    label = rf"$\tau = {run.autocorrelation_time():.0f}$"
    plot.autocorrelation(run, lags=200, ax=axes["lags"], color=colour, label=label)
ax.set_xlabel("sweeps")
axes["lags"].set_ylabel("autocorrelation of magnetisation")
axes["lags"].legend()
