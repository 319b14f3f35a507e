"""Two coupled Gibbs samplers coalesce. Saving the figure as a PNG saves the whole animation."""

import matplotlib.pyplot as plt

import mrftext as mrf
from mrftext import plot

figure, ax = plt.subplots(figsize=(7, 2.8))
model = mrf.Ising(mrf.Lattice((48, 48), "torus"), beta=0.72)
animation = plot.coupling(model, frames=24, interval=300, rng=1, ax=ax)


def save_animation(path, **_):
    del figure.savefig  # the writer calls the original Figure.savefig for each frame
    animation.save(path, writer="pillow", dpi=100)


figure.savefig = save_animation
