"""A draw from the guide's model of beds, and one from its fit. A CliqueModel replaces the guide's class."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

agreement = np.eye(2)
horizontal_pair = [(0, 0), (0, 1)]
vertical_pair = [(0, 0), (1, 0)]
is_last_row_of_bed = np.arange(30)[:, None] % 3 == 2
terms = {
    "along": mrf.Term(horizontal_pair, agreement),
    "within": mrf.Term(vertical_pair, agreement, ~is_last_row_of_bed),
    "across": mrf.Term(vertical_pair, agreement, is_last_row_of_bed),
}
model = mrf.CliqueModel((30, 30), terms, theta=[0.6, 1.2, -0.3])
x = mrf.sample(model, rng=4)

_, (left, right) = plt.subplots(1, 2, figsize=(5, 2.7))
mrf.plot.field(x, ax=left).set_title("From the model")
mrf.plot.field(mrf.sample(mrf.mle(model, x).model, rng=5), ax=right).set_title("From the fit")
