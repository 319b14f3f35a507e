"""From an all-ones start, the Gibbs sampler mixes rapidly below the critical beta, but not above it."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext import plot

torus = mrf.Lattice((64, 64), "torus")
_, axes = plt.subplots(2, 4, figsize=(8, 4.1))
for row, beta in zip(axes, (0.8, 1.0)):
    for ax, sweep_count in zip(row, (1, 10, 100, 1000)):
        x = mrf.gibbs(mrf.Ising(torus, beta), np.ones(torus.shape), sweep_count, rng=1)
        plot.field(x, ax=ax).set_title(f"sweep {sweep_count}" if beta < 1 else "")
    row[0].set_ylabel(rf"$\beta = {beta}$")
