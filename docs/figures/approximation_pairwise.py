"""A model with pairs throughout a 3 × 3 clique: draws by MCMC, and from its approximation."""

import matplotlib.pyplot as plt

import mrftext as mrf

offsets = [(0, 1), (0, 2), (1, 0), (2, 0), (1, 1), (1, 2), (2, 1), (2, 2), (1, -1), (1, -2), (2, -1), (2, -2)]
beta = [0.2, 0.03, 0.2, 0.03, 0.6, 0.05, 0.05, 0.1, -0.1, -0.03, -0.03, -0.03]
model = mrf.Pairwise((100, 100), offsets, beta=beta)
draws = {"MCMC": mrf.sample(model, 3, rng=1), "approximation": mrf.approximate(model, 1e-3).sample(3, rng=2)}
_, axes = plt.subplots(2, 3, figsize=(7.5, 5))
for row, (label, fields) in zip(axes, draws.items()):
    for ax, x in zip(row, fields):
        mrf.plot.field(x, ax=ax)
    row[0].set_ylabel(label)
