"""The horse, with a fifth of its pixels flipped, and restored."""

import matplotlib.pyplot as plt

import mrftext as mrf

horse = mrf.datasets.horse()[::2, ::2]
noisy = mrf.FlipNoise(0.2).corrupt(horse, rng=3)
result = mrf.restore(mrf.HiddenField(mrf.Ising(horse.shape), mrf.FlipNoise()), noisy, rng=4)

_, axes = plt.subplots(1, 3, figsize=(7, 2.2))
for ax, x, title in zip(axes, [horse, noisy, result.image], ["The truth", "What is seen", "Restored"]):
    mrf.plot.field(x, ax=ax).set_title(title)
