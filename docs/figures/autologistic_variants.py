"""The same coefficients in three variants of autologistic regression."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

row, column = np.indices((24, 24))
arguments = ((24, 24), {"wet": (column - row) / 23}, [0, 2], 1.5)
symmetric = mrf.Autologistic(*arguments)
maps = {
    "covariate alone": symmetric.endogenous(),
    "standard, ±½": mrf.marginals(symmetric),
    "standard, 0/1": mrf.marginals(mrf.Autologistic(*arguments, coding=(0, 1))),
    "centred": mrf.marginals(mrf.Autologistic(*arguments, centred=True)),
}

figure, axes = plt.subplots(1, 4, figsize=(7.5, 2))
for ax, (title, probabilities) in zip(axes, maps.items()):
    image = ax.imshow(probabilities, cmap="gray_r", vmin=0, vmax=1)
    ax.set(title=title, xticks=[], yticks=[])
figure.colorbar(image, ax=axes, shrink=0.85, label="probability of black")
