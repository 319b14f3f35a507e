"""A field on each of the four kinds of sites."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf
from mrftext import plot

rows, columns = np.indices((9, 9))
x = (np.sin(0.8 * rows + 0.5) + np.cos(0.7 * columns + 0.3 * rows) > 0.3).astype(float)
_, axes = plt.subplots(1, 4, figsize=(8, 2.3))
plot.field(x, ax=axes[0]).set_title("free lattice")

plot.field(x, ax=axes[1]).set_title("torus")
arrow = {"arrowstyle": "->", "color": "#d55e00", "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
for start, end in [((7, 4), (8.5, 4)), ((-0.5, 4), (1, 4)), ((4, 7), (4, 8.5)), ((4, -0.5), (4, 1))]:
    axes[1].annotate("", end, start, arrowprops=arrow, annotation_clip=False)

region_lattice = mrf.Lattice(x.shape, region=np.hypot(rows - 4, columns - 4) < 4.2)
x[3, 4:6] = np.nan
plot.field(x, sites=region_lattice, ax=axes[2]).set_title("region")

points = [(0, 0), (1, 0.2), (0.4, 0.9), (1.4, 1.1), (2.1, 0.3), (0.8, 1.8), (2.0, 1.9), (-0.1, 1.6)]
graph = mrf.Graph.from_coordinates(points, radius=1.15)
plot.field([1, 1, 1, 0, 0, 0, 0, 1], sites=graph, positions=points, ax=axes[3]).set_title("graph")
axes[3].set(xlim=(-0.4, 2.4), ylim=(-0.45, 2.35))
