"""Four indicators of the phase transition, from exact draws on two tori, with Kaufman's curves."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext import plot

betas = [0.5, 0.6, 0.7, 0.76, 0.82, 0.86, 0.9, 0.95, 1.0, 1.1, 1.2]
fine_betas = np.linspace(0.5, 1.2, 90)
_, axes = plt.subplots(2, 2, figsize=(8, 5.2), sharex=True)
for side, draw_count, colour in [(8, 2048, "#e69f00"), (32, 256, "#0072b2")]:
    model = mrf.Ising(mrf.Lattice((side, side), "torus"))
    table = mrf.simulation.thermodynamics(model, betas, draw_count, rng=side)
    for ax, quantity in zip(axes.flat, ["energy", "heat_capacity", "magnetisation", "susceptibility"]):
        style = {"color": colour, "linestyle": "none", "label": f"{side} × {side}"}
        plot.thermodynamics(table, quantity, critical=True, ax=ax, **style)
    _, means, covariances = zip(*(mrf.kaufman((side, side), beta, beta) for beta in fine_betas))
    energies = -np.sum(means, axis=1) / side**2
    heat_capacities = fine_betas**2 * np.sum(covariances, axis=(1, 2)) / side**2
    axes[0, 0].plot(fine_betas, energies, color=colour, linewidth=1)
    axes[0, 1].plot(fine_betas, heat_capacities, color=colour, linewidth=1)
for ax in axes[0]:
    ax.set_xlabel("")
axes[0, 0].legend()
