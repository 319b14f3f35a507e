# %% [markdown]
# # Autologistic regression and the choice of coding
#
# An ecologist records where a plant grows, and wants to know how much moisture matters. Logistic regression
# would treat her plots as independent, but plants seed their neighbours. The *autologistic* model adds a
# term for the neighbours, and with it a trap. In ordinary regression it makes no difference whether we call
# the outcomes 0 and 1, or $-1/2$ and $+1/2$. Here it gives different models, with different conclusions. You
# will find out why, and which to use.
#
# **Read first:** the chapters *Pseudo-likelihood* and *Autologistic regression*.
#
# **How to work.** Fill in the five functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from scipy.special import expit

import mrftext as mrf

ZERO_ONE = (0, 1)
SYMMETRIC = (-0.5, 0.5)

# A synthetic survey: 1 (black) where the plant is present.
rng = np.random.default_rng(1)
moisture = ndimage.gaussian_filter(rng.normal(size=(40, 60)), 4)
moisture = (moisture - moisture.mean()) / moisture.std()
plants = mrf.sample(mrf.Autologistic(moisture.shape, {"s": moisture}, [-0.15, 0.3], lam=1.1), rng=rng)

_, axes = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
plt.colorbar(axes[0].imshow(moisture, cmap="BrBG"))
axes[0].set(title="moisture", xticks=[], yticks=[])
mrf.plot.field(plants, ax=axes[1]).set_title("plants")
plt.show()

# %% [markdown]
# ## 1. The model
#
# The field $x$ always holds 0 and 1. A *coding* is a pair (low, high), and $z_i$ is low where $x_i = 0$ and
# high where $x_i = 1$. With a covariate $s$, and a *linear predictor* $a_i = b_0 + b_1 s_i$, the model is
#
# $$\log q(x) = \sum_i a_i z_i + \lambda \sum_{i \sim j} z_i z_j.$$
#
# The pairs are horizontal and vertical neighbours, each counted once, and the edges are free. Derive the
# log-odds $\eta_i$ that $x_i = 1$ given the rest. Your formula must hold for any coding, such as $(-1, 1)$.


# %%
def log_odds(x, a, lam, coding):
    """Return the array of eta_i, where a is the array of linear predictors."""
    # BEGIN SOLUTION
    low, high = coding
    z = np.pad(np.where(x == 1, high, low), 1)
    return (high - low) * (a + lam * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:]))
    # END SOLUTION


# %% [markdown]
# ## 2. What the model predicts
#
# The log-odds are conditional on the neighbours. The ecologist's question is about the *marginal*
# probability $P(x_i = 1)$. Compute it exactly, by listing all the fields of a lattice of up to 12 sites.


# %%
def marginals(a, lam, coding):
    """Return the array of P(x_i = 1), with the shape of a."""
    # BEGIN SOLUTION
    x = np.array(list(itertools.product([0, 1], repeat=a.size))).reshape(-1, *a.shape)
    z = np.take(coding, x)
    pair_sum = (z[:, 1:] * z[:, :-1]).sum(axis=(1, 2)) + (z[:, :, 1:] * z[:, :, :-1]).sum(axis=(1, 2))
    log_q = (a * z).sum(axis=(1, 2)) + lam * pair_sum
    return np.average(x, axis=0, weights=np.exp(log_q - log_q.max()))
    # END SOLUTION


# %% [markdown]
# ## 3. Centring
#
# One proposed repair of the 0/1 coding is to measure each neighbour from $\mu_j$, the mean that $z_j$ would
# have if $\lambda$ were 0. The *centred* model has
#
# $$\eta_i = (\text{high} - \text{low}) \Bigl( a_i + \lambda \sum_{j \in \partial i} (z_j - \mu_j) \Bigr).$$
#
# So it is the model of part 1 with other predictors in place of the $a_i$. Return those, for any coding.


# %%
def centre(a, lam, coding):
    """Return the predictors with which the standard model equals the centred one."""
    # BEGIN SOLUTION
    low, high = coding
    mu = np.pad(low + (high - low) * expit((high - low) * a), 1)
    return a - lam * (mu[:-2, 1:-1] + mu[2:, 1:-1] + mu[1:-1, :-2] + mu[1:-1, 2:])
    # END SOLUTION


# %% [markdown]
# **Experiment A.** On a 3×4 lattice, give every site the same predictor, $a = -1$, $-0.3$, 0.3 or 1. Plot
# the mean probability of presence against $\lambda$ from 0 to 4, with a panel for each of three models: the
# 0/1 coding, the centred 0/1 coding, and the symmetric coding.
#
# **Question A.** A negative $a$ ought to mean a poor habitat. In which models does it still mean that when
# $\lambda$ is large? Explain each panel by comparing $\log q$ for the empty field and the full one.

# %%
# BEGIN SOLUTION
models = {
    "0/1": lambda a, lam: marginals(a, lam, ZERO_ONE),
    "centred 0/1": lambda a, lam: marginals(centre(a, lam, ZERO_ONE), lam, ZERO_ONE),
    "symmetric": lambda a, lam: marginals(a, lam, SYMMETRIC),
}
lams = np.linspace(0, 4, 21)
_, axes = plt.subplots(1, 3, figsize=(11, 3.5), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items()):
    for level in [-1, -0.3, 0.3, 1]:
        ax.plot(lams, [model(np.full((3, 4), level), lam).mean() for lam in lams], label=f"a = {level}")
    ax.set(title=name, xlabel="λ")
axes[0].set_ylabel("probability of presence")
axes[0].legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# With $n$ sites and $e$ pairs, the full field beats the empty one by $na + \lambda e$ in the 0/1 coding.
# Only pairs of plants are rewarded, so a large $\lambda$ fills the map whatever the habitat. Centring makes
# the margin $na + \lambda e (1 - 2\mu)$. That holds the probability steady for small $\lambda$, but the
# second term has the sign opposite to $a$, and in the end it wins: poor habitat fills and good habitat
# empties. In the symmetric coding the margin is just $na$. Neighbours amplify the habitat's effect and never
# reverse it.
# END SOLUTION

# %% [markdown]
# ## 4. Translating between codings
#
# Substitute $z_i = \text{low} + (\text{high} - \text{low}) x_i$ into $\log q$, and collect the terms. Then
# find the predictors and the coupling that give *the same distribution* in another coding. You will find
# that the answer depends on how many neighbours a site has.


# %%
def recode(a, lam, old, new):
    """Return (the array of predictors, the coupling) in the coding new, given those in the coding old."""
    # BEGIN SOLUTION
    degree = np.full(a.shape, 4)
    for edge in (degree[0], degree[-1], degree[:, 0], degree[:, -1]):
        edge -= 1
    ratio = (old[1] - old[0]) / (new[1] - new[0])
    coupling = lam * ratio**2
    return ratio * (a + lam * old[0] * degree) - coupling * new[0] * degree, coupling
    # END SOLUTION


# %% [markdown]
# ## 5. Fitting
#
# The log-odds of part 1 are linear in $(b_0, b_1, \lambda)$. So the pseudo-likelihood,
# $\sum_i \log p(x_i \mid x_{-i})$ over all the sites, is that of a logistic regression with three columns.
# Maximise it to three decimals, by Newton's method or with `scipy.optimize.minimize`.


# %%
def fit(x, s, coding):
    """Return the estimates (b_0, b_1, lambda) for the standard model, which is not centred."""
    # BEGIN SOLUTION
    columns = [log_odds(x, b_0 + b_1 * s, lam, coding).ravel() for b_0, b_1, lam in np.eye(3)]
    D = np.transpose(columns)
    theta = np.zeros(3)
    for _ in range(50):
        p = expit(D @ theta)
        step = np.linalg.solve((D.T * p * (1 - p)) @ D, D.T @ (x.ravel() - p))
        theta += step
        if np.abs(step).max() < 1e-8:
            return theta
    raise RuntimeError("Newton's method did not converge: the estimate may not exist")
    # END SOLUTION


# %% [markdown]
# **Experiment B.** Fit the survey in both codings. Then fit the map of *absences*, `1 - plants`, in both.
# Translate the 0/1 fit of the plants into the symmetric coding, and draw the map of its predictors less the
# symmetric fit's.
#
# **Question B.** Whether we record presence or absence is arbitrary. Which coding respects that? The two
# codings can be translated into each other, so how can their fits be different models? Where do they differ,
# and on what kind of map would the difference be serious?

# %%
# BEGIN SOLUTION
for coding in (ZERO_ONE, SYMMETRIC):
    print(coding, "presence", fit(plants, moisture, coding).round(3), end=" ")
    print("absence", fit(1 - plants, moisture, coding).round(3))

b_0, b_1, lam = fit(plants, moisture, ZERO_ONE)
translated, _ = recode(b_0 + b_1 * moisture, lam, ZERO_ONE, SYMMETRIC)
estimate = fit(plants, moisture, SYMMETRIC)
plt.imshow(translated - (estimate[0] + estimate[1] * moisture), cmap="RdBu", vmin=-1, vmax=1)
plt.colorbar(label="0/1 fit less symmetric fit", shrink=0.6)
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# In the symmetric coding, swapping the labels changes the signs of $b_0$ and $b_1$ and nothing else. In the
# 0/1 coding even $\lambda$ changes. The translation adds $\lambda / 2$ times the number of neighbours to each
# predictor, and that is not of the form $b_0 + b_1 s_i$ unless all sites have equally many. Here the
# difference shows at the edges, where the 0/1 model in effect surrounds the map with empty plots. On a map
# of counties, or a survey with holes, the number of neighbours varies everywhere.
# END SOLUTION

# %% [markdown]
# **Experiment C.** Simulate 100 surveys from your symmetric fit, as the first cell does, and refit each.
# This is a *parametric bootstrap*. Plot a histogram of the estimates of $b_1$, and give a 95% interval. Mark
# the slope of an ordinary logistic regression, which is
# `mrf.mple(mrf.Autologistic(shape, {"s": moisture}), plants, fixed={"lam": 0}).params["s"]`.
#
# **Question C.** Why is the ordinary slope so much larger? Which of the two answers the question "what
# happens to this plot if I water it, and its neighbours stay as they are?"

# %%
# BEGIN SOLUTION
fitted_model = mrf.Autologistic(moisture.shape, {"s": moisture}, estimate[:2], lam=estimate[2])
slopes = [fit(x, moisture, SYMMETRIC)[1] for x in mrf.sample(fitted_model, 100, rng=rng)]
ordinary_slope = mrf.mple(fitted_model, plants, fixed={"lam": 0}).params["s"]
half_width = 1.96 * np.std(slopes, ddof=1)
print(f"b_1 = {estimate[1]:.2f} ± {half_width:.2f}; the ordinary slope is {ordinary_slope:.2f}")
_, ax = plt.subplots()
ax.hist(slopes, label="bootstrap")
ax.axvline(ordinary_slope, color="black", label="ordinary logistic regression")
ax.set(xlabel="coefficient of moisture", ylabel="surveys")
ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Moisture varies smoothly, so a wet plot has wet neighbours, which have more plants, which help it in turn.
# The ordinary slope measures the whole effect, with that feedback. The autologistic $b_1$ measures the direct
# effect with the neighbours held fixed, and so is the one that answers the question, if the model is right.
# To predict the effect of a wetter climate we need the feedback too, and must simulate the fitted model.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_array, compare, part, random_shape, require


def draw_codings(rng):
    return [(0, 1), (-1, 1), (-0.5, 0.5), (round(rng.uniform(-1, -0.2), 2), round(rng.uniform(1.1, 1.5), 2))]


def build_model(a, lam, coding, boundary="free", **options):
    return mrf.Autologistic(mrf.Lattice(a.shape, boundary), {"a": a}, [0, 1], lam, coding=coding, **options)


def compute_log_odds(model, x):
    p = model.conditional(x)
    return np.log(p / (1 - p))


@part("log_odds", points=4)
def check_log_odds(answer, rng):
    for coding in draw_codings(rng):
        shape = random_shape(rng)
        lam = rng.uniform(0.2, 0.7)
        x = rng.integers(2, size=shape)
        a = rng.normal(0, 0.7, shape)
        expected = compute_log_odds(build_model(a, lam, coding), x)
        coding_range = coding[1] - coding[0]
        uncoded = coding_range * compute_log_odds(build_model(a, lam, (0, 1)), x)
        mistakes = {
            "The factor high - low is missing.": expected / coding_range,
            "Sum the neighbours' coded values z, not their x.": uncoded,
            "Each pair is counted twice.": compute_log_odds(build_model(a, 2 * lam, coding), x),
            "The edges must not wrap round.": compute_log_odds(build_model(a, lam, coding, "torus"), x),
        }
        hint = "Find log q with z_i high, less log q with it low. Beyond the edge there are no sites."
        compare(answer(x, a, lam, coding), expected, hint, mistakes)


@part("marginals", points=4)
def check_marginals(answer, rng):
    for coding, shape in zip(draw_codings(rng), [(2, 3), (3, 2), (3, 4), (1, 5)]):
        a = rng.normal(0, 0.7, shape)
        lam = rng.uniform(0.3, 0.8)
        expected = mrf.marginals(build_model(a, lam, coding))
        mistakes = {
            "Each pair is counted twice.": mrf.marginals(build_model(a, 2 * lam, coding)),
            "The coding is ignored.": mrf.marginals(build_model(a, lam, (0, 1))),
            "That is the mean of z. Return the mean of x.": coding[0] + (coding[1] - coding[0]) * expected,
        }
        hint = "Average the fields, with weights in proportion to q."
        compare(answer(a, lam, coding), expected, hint, mistakes)


@part("centre", points=3)
def check_centre(answer, rng):
    for coding in draw_codings(rng):
        shape = random_shape(rng)
        lam = rng.uniform(0.2, 0.7)
        x = np.zeros(shape)
        a = rng.normal(0, 0.7, shape)
        centred = compute_log_odds(build_model(a, lam, coding, centred=True), x)
        uncentred = compute_log_odds(build_model(a, lam, coding), x)
        shift = (centred - uncentred) / (coding[1] - coding[0])
        mistakes = {"Subtract the neighbours' means.": a - shift, "Add the change to a.": shift}
        hint = "mu_j is the mean of the neighbour's z, not of its x, and its log-odds are (high - low) a_j."
        compare(answer(a, lam, coding), a + shift, hint, mistakes)


@part("recode", points=5)
def check_recode(answer, rng):
    codings = draw_codings(rng)
    for i, j in [(0, 2), (1, 0), (2, 3), (3, 1)]:
        old = codings[i]
        new = codings[j]
        shape = random_shape(rng)
        x = rng.integers(2, size=shape)
        a = rng.normal(0, 0.7, shape)
        lam = rng.uniform(0.2, 0.7)
        actual = answer(a, lam, old, new)
        require(
            isinstance(actual, tuple | list) and len(actual) == 2, "Return the predictors and the coupling."
        )
        ratio = (old[1] - old[0]) / (new[1] - new[0])
        mistakes = {"The coupling multiplies two z, so the ratio of the gaps is squared.": lam * ratio}
        compare(actual[1], lam * ratio**2, "Match the coefficients of x_i x_j in the two codings.", mistakes)
        old_log_odds = compute_log_odds(build_model(a, lam, old), x)
        coupling_log_odds = compute_log_odds(build_model(0 * a, lam * ratio**2, new), x)
        expected = (old_log_odds - coupling_log_odds) / (new[1] - new[0])
        predictors = as_array(actual[0])
        interior = np.s_[1:-1, 1:-1]
        if predictors.shape == shape and np.allclose(predictors[interior], expected[interior]):
            hint = "Sites on an edge have fewer than four neighbours."
        else:
            hint = "Match the coefficients of x_i."
        compare(predictors, expected, hint)


@part("fit", points=4)
def check_fit(answer, rng):
    for coding in draw_codings(rng)[:3]:
        shape = random_shape(rng, 16, 22)
        s = rng.normal(size=shape)
        model = build_model(0.7 * s, 0.7, (-0.5, 0.5))
        x = mrf.gibbs(model, rng.integers(2, size=shape), 20, rng=rng).astype(int)
        expected = mrf.mple(mrf.Autologistic(shape, {"s": s}, coding=coding), x).model.theta
        zero_one_estimate = mrf.mple(mrf.Autologistic(shape, {"s": s}, coding=(0, 1)), x).model.theta
        mistakes = {
            "The factor high - low is missing from the columns.": expected * (coding[1] - coding[0]),
            "The coding is ignored.": zero_one_estimate,
            "The sign is reversed.": -expected,
        }
        hint = "Regress x, which is 0 or 1, on the three columns. Use all the sites, and add no penalty."
        compare(answer(x, s, coding), expected, hint, mistakes, tol=2e-3)
