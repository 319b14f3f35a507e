"""The coalescence times of coupled spins and of coupled bonds, on a 24 × 24 torus."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext import plot
from mrftext.simulation import coalescence_times

torus = mrf.Lattice((24, 24), "torus")
_, (left, right) = plt.subplots(1, 2, figsize=(8, 3))
for method, name, max_beta, colour in [
    ("cftp", "spins", 0.86, "#d55e00"),
    ("cluster-cftp", "bonds", 1.4, "#0072b2"),
]:
    betas = np.arange(0.2, max_beta + 0.01, 0.06)
    medians = [np.median(coalescence_times(mrf.Ising(torus, b), 64, method=method, rng=1)) for b in betas]
    left.semilogy(betas, medians, "o-", markersize=3, color=colour, label=name)
    times = coalescence_times(mrf.Ising(torus, 0.7), 512, method=method, rng=2)
    plot.coalescence(times, ax=right, color=colour)
left.axvline(mrf.CRITICAL_BETA, color="0.6", linewidth=0.8, linestyle=":")
left.set(xlabel=r"$\beta$", ylabel="median sweeps to meet")
left.legend()
right.set_title(r"$\beta = 0.7$")
