"""The four standard neighbourhoods."""

import matplotlib.pyplot as plt

from mrftext import plot
from mrftext.theory import neighbour_offsets

_, axes = plt.subplots(1, 4, figsize=(8, 2.3))
for ax, neighbour_count in zip(axes, (4, 8, 12, 24)):
    plot.neighbourhood(neighbour_offsets(neighbour_count), ax=ax)
    ax.set(title=f"{neighbour_count} neighbours", xlim=(-2.5, 2.5), ylim=(2.5, -2.5))
