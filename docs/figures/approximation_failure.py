"""Gibbs runs of a model with strong interactions among lines of four sites."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext.theory import agreement

directions = [(0, 1), (1, 0), (1, 1), (1, -1)]
line_terms = [
    mrf.Term([(k * row_step, k * column_step) for k in range(4)], agreement(4))
    for row_step, column_step in directions
]
model = mrf.CliqueModel((100, 100), line_terms, [1, 1, -0.7, -0.7])
starts = np.random.default_rng(1).integers(2, size=(3, 100, 100))
for ax, x in zip(plt.subplots(1, 3, figsize=(7.5, 2.6))[1], mrf.gibbs(model, starts, 500, rng=1)):
    mrf.plot.field(x, ax=ax)
