"""An image, a noisy observation of it, and each pixel's posterior probability."""

import matplotlib.pyplot as plt

import mrftext as mrf

horse = mrf.datasets.horse()[::3, ::3]
y = mrf.GaussianNoise((0, 1), sigma=1.0).corrupt(horse, rng=1)
result = mrf.restore(mrf.HiddenField(mrf.Ising(horse.shape), mrf.GaussianNoise()), y, rng=2)

_, (left, middle, right) = plt.subplots(1, 3, figsize=(8, 2.5))
mrf.plot.field(horse, ax=left).set_title("The hidden field, $x$")
middle.imshow(y, cmap="gray_r", vmin=-2, vmax=3)
middle.set(title="What is seen, $y$", xticks=[], yticks=[])
mrf.plot.probabilities(result.probabilities, colourbar=False, ax=right).set_title(r"$P(x_i = 1 \mid y)$")
