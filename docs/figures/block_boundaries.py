"""Three blocks, each with the sites on which its conditional distribution depends."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from scipy.ndimage import binary_dilation

four_neighbours = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
twenty_four_neighbours = np.ones((5, 5))
cases = {
    "One site, 4 neighbours": (1, four_neighbours),
    "3 × 3, 4 neighbours": (3, four_neighbours),
    "2 × 2, 24 neighbours": (2, twenty_four_neighbours),
}
colour_map = ListedColormap(["white", "#0072b2", "#d55e00"])
_, axes = plt.subplots(1, 3, figsize=(8, 2.9))
for ax, (title, (block_side, neighbourhood)) in zip(axes, cases.items()):
    block = np.pad(np.ones((block_side, block_side), int), (9 - block_side) // 2)
    colour_indices = block + binary_dilation(block, neighbourhood)
    ax.pcolormesh(colour_indices, cmap=colour_map, edgecolors="#bbbbbb", lw=0.5)
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])
