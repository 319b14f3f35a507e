"""The marginals given that one site is in state 1, in three models."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext import plot

evidence = np.full((3, 5), np.nan)
evidence[1, 2] = 1
models = {
    r"Ising, $\beta = 1$": mrf.Ising(evidence.shape, beta=1),
    r"Ising, $\beta = -1$": mrf.Ising(evidence.shape, beta=-1),
    r"ExtendedIsing, $\beta_h = 2$, $\beta_v = 0$": mrf.ExtendedIsing(evidence.shape, beta_h=2),
}
_, axes = plt.subplots(1, 3, figsize=(8, 1.9))
for ax, (title, model) in zip(axes, models.items()):
    marginals = mrf.enumerate_fields(model.given(evidence)).marginals
    plot.probabilities(marginals, colourbar=ax is axes[-1], ax=ax).set_title(title)
