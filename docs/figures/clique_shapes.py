"""Every shape of clique when a site has eight neighbours."""

import matplotlib.pyplot as plt
import numpy as np

from mrftext import plot
from mrftext.theory import clique_shapes, neighbour_offsets

shapes = clique_shapes(neighbour_offsets(8))
_, axes = plt.subplots(1, len(shapes), figsize=(8, 0.75), gridspec_kw={"wspace": 0.25})
for ax, shape in zip(axes, shapes):
    x = np.zeros((2, 2))
    x[*(shape - np.min(shape, axis=0)).T] = 1
    plot.field(x, ax=ax)
