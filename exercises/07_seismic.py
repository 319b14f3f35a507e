# %% [markdown]
# # Mapping rock from seismic data
#
# Oil, water and stored carbon dioxide flow through sand, and hardly at all through shale. A company has
# drilled two wells, and wants to know whether one body of sand joins them. Between the wells it has only a
# seismic survey, which is very noisy. It also has a *training image*: a geologist's map of similar rock, from
# a cliff where it lies in the open. You will learn a prior from that map, combine it with the survey, and
# answer the question with a probability.
#
# The data are synthetic, so at the end you can see how well you did. Sand is 1 (black) and shale is 0.
#
# **Read first:** the chapters *Pseudo-likelihood* and *Hidden fields*.
#
# **How to work.** Fill in the five functions, using NumPy and SciPy. Only part 4 may use mrftext. Mark them
# as often as you like with `mrftext exercise check FILE`. The experiments and questions are for you and your
# teacher: the check does not run them, and there you may use all of mrftext.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from scipy.special import expit

import mrftext as mrf

MEANS = (0.08, 0.02)  # of the seismic amplitude: sand gives the lower one
SIGMA = 0.06


def make_rock(shape, rng):
    """Return a vertical section, with lenses of sand that are longer than they are thick."""
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), (1.3, 4.5), mode="wrap")
    return (smooth / smooth.std() + rng.normal(0, 0.3, shape) > 0.1).astype(int)


rng = np.random.default_rng(7)
training = make_rock((100, 150), rng)
truth = make_rock((40, 70), rng)  # do not look until experiment C
seismic = rng.normal(np.take(MEANS, truth), SIGMA)
LEFT = 20  # the columns of the two wells
RIGHT = 45
wells = np.full(truth.shape, np.nan)  # NaN means "not observed"
wells[:, [LEFT, RIGHT]] = truth[:, [LEFT, RIGHT]]

_, axes = plt.subplots(1, 3, figsize=(12, 3), layout="constrained")
mrf.plot.field(training, ax=axes[0]).set_title("training image")
axes[1].imshow(seismic, cmap="gray")
axes[1].set(title="seismic amplitude", xticks=[], yticks=[])
mrf.plot.field(wells, ax=axes[2]).set_title("wells")
plt.show()

# %% [markdown]
# ## 1. One cell at a time
#
# The amplitude $y_i$ is normal, with mean `means[0]` in shale and `means[1]` in sand, and standard deviation
# `sigma`. Suppose for now that the cells are independent, and that each is sand with prior probability
# `share`. Use Bayes' theorem to find $P(x_i = 1 \mid y_i)$.


# %%
def sand_probability(y, means, sigma, share):
    """Return the array of posterior probabilities of sand, for independent cells."""
    # BEGIN SOLUTION
    evidence = ((y - means[0]) ** 2 - (y - means[1]) ** 2) / (2 * sigma**2)
    return expit(np.log(share / (1 - share)) + evidence)
    # END SOLUTION


# %% [markdown]
# ## 2. A prior with a grain
#
# The lenses lie flat, so the prior must tell directions apart. Choose some *offsets* $(a, b)$, each of which
# pairs the cell `[i, j]` with `[i + a, j + b]`, and give each its own coupling:
#
# $$\log q(x) = \alpha \sum_i x_i + \sum_k \beta_k \, (\text{agreeing pairs at offset } k).$$
#
# Pairs that would cross the edge are left out. When cell $i$ turns from shale to sand, $\log q$ rises by
# $\theta^\top D_i$, where $\theta = (\alpha, \beta_1, \beta_2, \dots)$. Work out the vector $D_i$. Its first
# entry is 1. For each offset, remember that a cell has a partner on *both* sides. An offset may have a
# negative entry, as in $(1, -1)$.


# %%
def design(x, offsets):
    """Return the array of the D_i, of shape (rows, columns, 1 + len(offsets))."""
    # BEGIN SOLUTION
    row_count, column_count = x.shape
    padding = np.abs(offsets).max()
    z = np.pad(2 * x - 1, padding)  # a spin of 0 has no influence

    def shift_spins(a, b):
        return z[padding + a : padding + a + row_count, padding + b : padding + b + column_count]

    spin_sums = [shift_spins(a, b) + shift_spins(-a, -b) for a, b in offsets]
    return np.stack([np.ones(x.shape), *spin_sums], axis=-1)
    # END SOLUTION


# %% [markdown]
# ## 3. Learning from the training image
#
# Since $P(x_i = 1 \mid x_{-i}) = p_i = 1 / (1 + e^{-\theta^\top D_i})$, maximising the pseudo-likelihood is
# a logistic regression of the $x_i$ on the $D_i$, over all the cells. Start from $\theta = 0$, and repeat
# Newton's step until it is tiny:
#
# $$\theta \leftarrow \theta + H^{-1} U, \qquad U = \sum_i (x_i - p_i) D_i, \qquad
#   H = \sum_i p_i (1 - p_i) D_i D_i^\top.$$
#
# Any other optimiser will do, if it is right to three decimals.


# %%
def fit_prior(x, offsets):
    """Return the estimate of theta, which is alpha and then a beta for each offset."""
    # BEGIN SOLUTION
    D = design(x, offsets).reshape(x.size, -1)
    theta = np.zeros(D.shape[1])
    for _ in range(50):
        p = expit(D @ theta)
        step = np.linalg.solve((D.T * p * (1 - p)) @ D, D.T @ (x.ravel() - p))
        theta += step
        if np.abs(step).max() < 1e-8:
            return theta
    raise RuntimeError("Newton's method did not converge: the estimate may not exist")
    # END SOLUTION


# %% [markdown]
# **Experiment A.** Fit two priors: one with the offsets `[(0, 1), (1, 0)]`, and one that adds `(0, 2)`,
# `(0, 4)`, `(2, 0)`, `(1, 1)` and `(1, -1)`. Simulate each beside the training image. The model is
# `mrf.Pairwise(shape, offsets, theta[0], theta[1:])`, and `mrf.gibbs(model, start, sweeps, rng=rng)` runs a
# chain. Start from the training image, and give the chain 1,000 sweeps to forget it.
#
# **Question A.** Interpret the signs and sizes of the couplings. What does each prior capture of the
# training image, and what does it miss?

# %%
# BEGIN SOLUTION
nearest_offsets = [(0, 1), (1, 0)]
offsets_by_prior = {
    "2 offsets": nearest_offsets,
    "7 offsets": [*nearest_offsets, (0, 2), (0, 4), (2, 0), (1, 1), (1, -1)],
}
thetas = {name: fit_prior(training, offsets) for name, offsets in offsets_by_prior.items()}
_, axes = plt.subplots(1, 3, figsize=(12, 3), layout="constrained")
mrf.plot.field(training, ax=axes[0]).set_title("training image")
for ax, (name, theta) in zip(axes[1:], thetas.items()):
    print(name, theta.round(2))
    prior = mrf.Pairwise(training.shape, offsets_by_prior[name], theta[0], theta[1:])
    mrf.plot.field(mrf.gibbs(prior, training, 1000, rng=rng), ax=ax).set_title(name)
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# The horizontal couplings are the strongest, as the lenses lie flat. The one at $(2, 0)$ is slightly
# negative: given the cell in between, it favours thin lenses. Neither prior reproduces the picture. With two
# offsets the patches are too small and too round, and there is too little sand. With seven the borders are
# smooth and flat, but the couplings add up to more than the critical strength, so the lenses merge into
# bands that cross the whole section. Pseudo-likelihood matches the *local* conditional probabilities, and if
# the model is wrong, that says little about whole pictures. Such a prior can still serve in a posterior,
# where the data fix the large shapes and the prior only has to tidy their borders.
# END SOLUTION

# %% [markdown]
# ## 4. The posterior
#
# Now put the pieces together, this time with the library. `mrf.HiddenField(prior, noise)` joins a prior to
# `mrf.GaussianNoise(means, sigma)`. Its `.posterior(y)` is an ordinary model, and any model's `.given(x)`
# holds fixed the cells of `x` that are not NaN. Return the model given the survey *and* the wells.


# %%
def posterior(theta, offsets, y, means, sigma, wells):
    """Return the posterior, as an mrftext model."""
    # BEGIN SOLUTION
    prior = mrf.Pairwise(y.shape, offsets, theta[0], theta[1:])
    return mrf.HiddenField(prior, mrf.GaussianNoise(means, sigma)).posterior(y).given(wells)
    # END SOLUTION


# %% [markdown]
# ## 5. Are the wells joined?
#
# Fluid passes between sand cells that share a side, but not through corners. Two columns are *joined* if a
# path of sand leads from any cell of one to any cell of the other. Return the share of a stack of draws in
# which they are. See `ndimage.label`, or write a flood fill.


# %%
def chance_joined(draws, left, right):
    """Return the share of the draws, of shape (N, rows, columns), in which two columns are joined."""
    # BEGIN SOLUTION
    label_maps = [ndimage.label(x)[0] for x in draws]  # shale has the label 0
    return np.mean([bool(set(labels[:, left]) & set(labels[:, right]) - {0}) for labels in label_maps])
    # END SOLUTION


# %% [markdown]
# **Experiment B.** For each prior, make 100 posterior draws. `mrf.gibbs` takes a stack of starts, and runs
# a chain from each: 500 sweeps will do. Do the same for independent cells, where all the couplings are 0.
# For each of the three, draw two of the draws and the map of the probability of sand, and compute the chance
# that the wells are joined.
#
# **Experiment C.** Now look at `truth`. For each model, what share of the cells does the more probable rock
# get wrong? Plot the chance of being joined to the left well against the column, beside the true answer.
#
# **Question B.** Why can the chance of being joined not be read from the map of probabilities? Which is more
# sensitive to the prior, the map or that chance? What would you tell the company, and what have we assumed
# about the seismic noise that is unlikely to hold in real rock?

# %%
# BEGIN SOLUTION
sand_fraction = training.mean()
offsets_by_prior = {"independent": nearest_offsets} | offsets_by_prior
thetas["independent"] = [np.log(sand_fraction / (1 - sand_fraction)), 0, 0]
independent_probabilities = sand_probability(seismic, MEANS, SIGMA, sand_fraction)
starts = np.where(np.isnan(wells), rng.random((100, *truth.shape)) < independent_probabilities, wells)

_, axes = plt.subplots(3, 3, figsize=(11, 6.5), layout="constrained")
_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(11, 3.5), layout="constrained")
columns = range(LEFT + 1, truth.shape[1])
for row, (name, offsets) in zip(axes, offsets_by_prior.items()):
    draws = mrf.gibbs(posterior(thetas[name], offsets, seismic, MEANS, SIGMA, wells), starts, 500, rng=rng)
    error_rate = np.mean((draws.mean(axis=0) > 0.5) != truth)
    print(f"{name}: {error_rate:.1%} wrong; joined with probability {chance_joined(draws, LEFT, RIGHT):.2f}")
    for ax, x in zip(row, draws[:2]):
        mrf.plot.field(x, ax=ax).set_title(f"{name}: a draw")
    mrf.plot.probabilities(draws.mean(axis=0), ax=row[2]).set_title("probability of sand")
    right_ax.plot(columns, [chance_joined(draws, LEFT, column) for column in columns], label=name)
mrf.plot.field(truth, ax=left_ax).set_title("the truth")
right_ax.plot(columns, [chance_joined(truth[None], LEFT, column) for column in columns], "k--", label="truth")
right_ax.set(xlabel="column", ylabel="chance of being joined to the left well")
right_ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Being joined is a property of many cells together. A row of cells that are each sand with probability 0.8
# is open 80% of the time if they go together, and almost never if they are independent. The map is the same
# in both cases, so we need whole draws. The spatial priors roughly halve the share of wrong cells, but they
# change the chance of being joined out of all recognition: independent cells break every path.
#
# The two spatial priors give almost equally good maps, and yet very different chances. The company should
# hear both, with the warning from experiment A that one prior makes bodies too small and the other too large.
# Real seismic waves also blur each reflection over many cells, so the errors are correlated and the survey
# says less than we assumed.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_array, compare, part, random_shape, require


def draw_offsets(rng):
    other_offsets = [(0, 2), (2, 0), (1, 1), (1, 2), (2, -1)]
    return [(0, 1), (1, 0), (1, -1), other_offsets[rng.integers(len(other_offsets))]]


def compute_design(x, offsets, boundary="free"):
    """Return D, from the change in the statistics when each cell is flipped."""
    model = mrf.Pairwise(mrf.Lattice(x.shape, boundary), offsets)
    flipped = x ^ np.eye(x.size, dtype=int).reshape(-1, *x.shape)
    return (model.statistics(flipped) - model.statistics(x)).reshape(*x.shape, -1) * (1 - 2 * x)[..., None]


def are_columns_connected(x, start_column, end_column, has_diagonals=False):
    """Return whether a flood fill of the sand from `start_column` reaches `end_column`."""
    steps = [(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if has_diagonals or not (a and b)]
    sand = {(i, j) for i, j in np.ndindex(x.shape) if x[i, j]}
    frontier = {cell for cell in sand if cell[1] == start_column}
    visited = set(frontier)
    while frontier := {(i + a, j + b) for i, j in frontier for a, b in steps} & sand - visited:
        visited = visited | frontier
    return any(j == end_column for _, j in visited)


def compute_likelihoods(y, means, sigma, fields):
    """Return the density of y given each of `fields`, up to a constant factor."""
    return np.exp(-0.5 * (((y - np.take(means, fields)) / sigma) ** 2).sum(axis=(1, 2)))


@part("sand_probability", points=3)
def check_sand_probability(answer, rng):
    for _ in range(4):
        y = rng.normal(0.05, 0.06, random_shape(rng))
        means = (rng.uniform(0.06, 0.1), rng.uniform(0, 0.04))
        sigma = rng.uniform(0.04, 0.08)
        prior = rng.uniform(0.15, 0.4)
        shale, sand = (np.exp(-0.5 * ((y - mean) / sigma) ** 2) for mean in means)
        expected = prior * sand / (prior * sand + (1 - prior) * shale)
        swapped = prior * shale / (prior * shale + (1 - prior) * sand)
        mistakes = {
            "The prior share of sand is ignored.": sand / (sand + shale),
            "That is the probability of shale.": 1 - expected,
            "The means are swapped: means[1] belongs to sand.": swapped,
        }
        hint = "Weight each normal density by its prior probability."
        compare(answer(y, means, sigma, prior), expected, hint, mistakes)


@part("design", points=5)
def check_design(answer, rng):
    for _ in range(3):
        x = rng.integers(2, size=random_shape(rng, 5, 8))
        offsets = draw_offsets(rng)
        expected = compute_design(x, offsets)
        z = np.pad(2 * x - 1, 2)
        forward_spins = [z[2 + a :, 2 + b :][: x.shape[0], : x.shape[1]] for a, b in offsets]
        swapped = compute_design(x.T, offsets).swapaxes(0, 1)
        one_sided = np.stack([np.ones_like(x), *forward_spins], axis=-1)
        all_sand = compute_design(np.ones_like(x), offsets)
        mistakes = {
            "Rows and columns are swapped: an offset is (rows, columns).": swapped,
            "The edges must not wrap round.": compute_design(x, offsets, "torus"),
            "A cell has a partner on both sides of each offset.": one_sided,
            "Shale partners count too, as -1.": (expected + all_sand) / 2,
            "The first entry of each D is 1.": expected[..., 1:],
        }
        compare(answer(x, offsets), expected, "Count the sand partners less the shale ones.", mistakes)


@part("fit_prior", points=5)
def check_fit_prior(answer, rng):
    for offset_count in (2, 4):
        shape = random_shape(rng, 18, 24)
        offsets = draw_offsets(rng)[:offset_count]
        model = mrf.Pairwise(shape, offsets, rng.uniform(-0.2, 0.2), [0.6, 0.2, 0.1, -0.1][:offset_count])
        x = mrf.gibbs(model, rng.integers(2, size=shape), 20, rng=rng).astype(int)
        expected = mrf.mple(model, x).model.theta
        mistakes = {
            "The sign is reversed.": -expected,
            "alpha comes first.": np.roll(expected, -1),
            "Rows and columns are swapped.": expected[[0, 2, 1, *range(3, offset_count + 1)]],
        }
        hint = "Use all the cells, add no penalty, and repeat Newton's step until it is tiny."
        compare(answer(x, offsets), expected, hint, mistakes, tol=2e-3)


@part("posterior", points=3, library=True)
def check_posterior(answer, rng):
    for shape in [(3, 4), (4, 3)]:
        offsets = draw_offsets(rng)
        theta = rng.normal(0.2, 0.3, 5)
        y = rng.normal(size=shape)
        means = (rng.uniform(0.3, 1), rng.uniform(-1, 0))
        sigma = rng.uniform(0.6, 0.9)
        wells = np.full(shape, np.nan)
        wells[:, 1] = rng.integers(2, size=shape[0])
        model = answer(theta, offsets, y, means, sigma, wells)
        require(isinstance(model, mrf.Model), "Return the model from .posterior(y), with the wells given.")

        enumeration = mrf.enumerate_fields(mrf.Pairwise(shape, offsets, theta[0], theta[1:]))
        matches_wells = (enumeration.fields[:, :, 1] == wells[:, 1]).all(axis=1)
        likelihood = compute_likelihoods(y, means, sigma, enumeration.fields)
        swapped = compute_likelihoods(y, means[::-1], sigma, enumeration.fields)
        weights = {
            "": likelihood * matches_wells,
            "The wells are ignored: use .given(wells).": likelihood,
            "The survey is ignored: use .posterior(y).": matches_wells,
            "The means are swapped.": swapped * matches_wells,
        }
        marginals_by_hint = {
            hint: np.average(enumeration.fields, 0, weight * enumeration.probabilities)
            for hint, weight in weights.items()
        }
        hint = "The model's probabilities of sand are wrong. theta[0] is alpha, and the rest are the betas."
        compare(mrf.enumerate_fields(model).marginals, marginals_by_hint.pop(""), hint, marginals_by_hint)


@part("chance_joined", points=4)
def check_chance_joined(answer, rng):
    for shape in [(7, 10), (11, 8), (6, 9)]:
        draws = (rng.random((80, *shape)) < 0.55).astype(int)
        start_column = int(rng.integers(1, 3))
        end_column = shape[1] - int(rng.integers(2, 4))
        with_diagonals = np.mean([are_columns_connected(x, start_column, end_column, True) for x in draws])
        transposed = np.mean([are_columns_connected(x.T, start_column, end_column) for x in draws])
        mistakes = {
            "Fluid does not pass through corners.": with_diagonals,
            "Rows and columns are swapped.": transposed,
            "Label each draw by itself, and do not count the label 0, which is shale.": 1,
        }
        hint = "A path may bend, and may start and end in different rows. The label 0 is shale, not a body."
        expected = np.mean([are_columns_connected(x, start_column, end_column) for x in draws])
        compare(as_array(answer(draws, start_column, end_column)), expected, hint, mistakes)
