"""Eight fields on a ring: a Markov random field that is no product over cliques."""

import matplotlib.pyplot as plt

import mrftext as mrf
from mrftext import plot

ring = mrf.Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 0)])
corners = [(0, 1), (1, 1), (1, 0), (0, 0)]
_, axes = plt.subplots(1, 8, figsize=(8, 1.1))
for ax, digits in zip(axes, ["0000", "1000", "1100", "1110", "1111", "0111", "0011", "0001"]):
    plot.field([int(digit) for digit in digits], sites=ring, positions=corners, ax=ax).set_title(digits)
    ax.set(xlim=(-0.45, 1.45), ylim=(-0.3, 1.3))
    ax.set_axis_off()
