"""The standard deviation of three estimators on the same fields, as a multiple of the Cramér–Rao bound."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

shape = (32, 32)
betas = [0.2, 0.4, 0.6, 0.8]
draw_count = 400
ratios = {1: [], 2: [], 3: []}
for seed, beta in enumerate(betas):
    model = mrf.Ising(mrf.Lattice(shape, boundary="torus"), beta)
    fields = mrf.sample(model, draw_count, rng=seed)
    # Taking the bound from the same fields cancels most of the Monte Carlo error.
    S = model.statistics(fields)[:, 0]
    fisher_information = mrf.kaufman(shape, beta, beta)[2].sum()
    for block_side, block_ratios in ratios.items():
        estimates = [mrf.mgple(model, x, block_side).model.beta for x in fields]
        block_ratios.append(np.std(estimates) / (S.std() / fisher_information))

_, ax = plt.subplots(figsize=(7, 3.2))
colours = ["#d55e00", "#0072b2", "#009e73"]
for (block_side, block_ratios), colour, marker in zip(ratios.items(), colours, "os^"):
    ax.plot(betas, block_ratios, color=colour, marker=marker, label=f"{block_side} × {block_side} blocks")
ax.axhline(1, color="black", linewidth=0.8, label="Cramér–Rao bound")
ax.set(xlabel=r"$\beta$", ylabel="standard deviation / bound", xticks=betas)
ax.legend(frameon=False)
