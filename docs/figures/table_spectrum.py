"""The singular values of the exact forward table, split at the middle of the row."""

import matplotlib.pyplot as plt
import numpy as np

x = np.arange(2**14)[:, None] >> np.arange(14) & 1
agreeing_pair_counts = (x[:, 1:] == x[:, :-1]).sum(axis=1)
_, ax = plt.subplots(figsize=(6, 3))
for beta, marker in (0.4, "s"), (0.88, "o"), (2.0, "^"):
    table = np.exp(beta * agreeing_pair_counts)
    for _ in range(29):
        for j in range(14):
            table = table.reshape(2**j, 2, -1)
            table = table + np.exp(-beta) * table[:, ::-1]
        table = table.ravel() * np.exp(beta * agreeing_pair_counts) / table.max()
    singular_values = np.linalg.svd(table.reshape(128, 128), compute_uv=False)[:30]
    ratios = singular_values / singular_values[0]
    ax.semilogy(np.arange(1, 31), ratios, marker + "-", markersize=4, label=rf"$\beta = {beta}$")
ax.set(xlabel="$j$", ylabel=r"$\sigma_j / \sigma_1$", ylim=(1e-14, 3))
ax.legend()
