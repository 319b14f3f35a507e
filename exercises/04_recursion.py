# %% [markdown]
# # The lag-r recursion and the exact likelihood
#
# To say how probable a picture is, we need $Z = \sum_x q(x)$. For a strip of 8×100 sites that sum has
# $2^{800}$ terms, and you are going to compute it exactly, in a few milliseconds. The only idea needed is
# $ab + ac = a(b + c)$. Once you have $Z$ you have the likelihood, and with it the best estimate of $\beta$
# that there is.
#
# **Read first:** the chapters *The lag-r factorisation* and, as far as Fisher information, *The likelihood*.
#
# **How to work.** Fill in the five functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import timeit

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import mrftext as mrf

# %% [markdown]
# ## 1. A chain
#
# Let $x_0, \dots, x_d$ each have $K$ states, and let $q(x) = q_0(x_0, x_1) \cdots q_{d-1}(x_{d-1}, x_d)$.
# Only $q_0$ involves $x_0$, so we can sum over $x_0$ first, then over $x_1$, and so on:
#
# $$Q_0 = 1, \qquad Q_{t+1}(x_{t+1}) = \sum_{x_t} q_t(x_t, x_{t+1}) \, Q_t(x_t), \qquad
#   Z = \sum_{x_d} Q_d(x_d).$$
#
# You are given a list of $K \times K$ arrays, where `log_factors[t][a, b]` is $\log q_t(a, b)$. In a long
# chain $Z$ is too large for a float. Either hold $\log Q_t$ and use `logsumexp`, or divide $Q_t$ by its
# sum at each step and add up the logarithms of the divisors.


# %%
def chain_log_z(log_factors):
    """Return log Z for a chain."""
    # BEGIN SOLUTION
    log_Q = np.zeros(len(log_factors[0]))
    for log_q in log_factors:
        log_Q = logsumexp(log_q + log_Q[:, None], axis=0)
    return logsumexp(log_Q)
    # END SOLUTION


# %% [markdown]
# ## 2. Any lag
#
# Now let factor $t$ involve the $r + 1$ variables $x_t, \dots, x_{t+r}$, written $x_{t:t+r}$. It is an array
# with one axis for each, in that order. The table $Q_t$ has $r$ axes, and starts as all ones:
#
# $$Q_{t+1}(x_{t+1:t+r}) = \sum_{x_t} q_t(x_{t:t+r}) \, Q_t(x_{t:t+r-1}).$$
#
# $Z$ is the sum of the last table. Think about which axes of $Q_t$ and $q_t$ belong together: NumPy lines
# arrays up by their *last* axes.


# %%
def lag_log_z(log_factors):
    """Return log Z, given a list of arrays of shape (K,) * (r + 1)."""
    # BEGIN SOLUTION
    log_Q = np.zeros(log_factors[0].shape[1:])
    for log_q in log_factors:
        log_Q = np.logaddexp.reduce(log_q + log_Q[..., None], axis=0)
    return logsumexp(log_Q)
    # END SOLUTION


# %% [markdown]
# ## 3. A lattice is a chain with a long memory
#
# The extended Ising model, with free edges, is
#
# $$\log q(x) = \alpha \sum_i x_i + \beta_h \sum_{\text{horizontal } i \sim j} [x_i = x_j]
#   + \beta_v \sum_{\text{vertical } i \sim j} [x_i = x_j].$$
#
# Number a lattice of $m$ columns row by row. The site above site $i$ is $i - m$, so the lag is $m$. Charge
# each site with its own $\alpha x_i$, its pair to the left, and its pair above, if it has them. The factor
# for the window $x_{i-m:i}$ takes the charges of site $i$. The top row ends no window, so the first factor
# takes its charges too. `np.indices((2,) * (m + 1))` gives the colours at each place of a window.
#
# You may assume at least 2 rows and 2 columns. The checks use up to 6 columns, and hundreds of rows.


# %%
def ising_log_z(shape, alpha, beta_h, beta_v):
    """Return log Z for a lattice of the shape (rows, columns)."""
    # BEGIN SOLUTION
    row_count, m = shape
    x = np.indices((2,) * (m + 1))
    first_in_row = alpha * x[m] + beta_v * (x[m] == x[0])
    later_in_row = first_in_row + beta_h * (x[m] == x[m - 1])
    log_factors = [later_in_row if i % m else first_in_row for i in range(m, row_count * m)]
    top_row = alpha * x[:m].sum(axis=0) + beta_h * (x[1:m] == x[: m - 1]).sum(axis=0)
    return lag_log_z([log_factors[0] + top_row, *log_factors[1:]])
    # END SOLUTION


# %% [markdown]
# **Experiment A.** Time your function on 20 rows and 2 to 13 columns, and plot the time on a logarithmic
# scale. Then, for 200 rows and 2, 4 and 8 columns, plot $\log Z / n$ against $\beta = \beta_h = \beta_v$ at
# $\alpha = 0$. Add Onsager's limit for the infinite lattice, `mrf.onsager(beta)`.
#
# **Question A.** How wide a lattice could you do in a day, and would its table fit in memory? What should
# you do with 5 rows and 100 columns? Explain the value of the curves at $\beta = 0$, and their final slopes.

# %%
# BEGIN SOLUTION
_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
seconds = {}
for m in range(2, 14):
    seconds[m] = min(timeit.repeat(lambda m=m: ising_log_z((20, m), 0, 0.5, 0.5), number=1, repeat=3))
left_ax.semilogy(list(seconds), list(seconds.values()), "o-")
left_ax.set(xlabel="columns", ylabel="seconds")

betas = np.linspace(0, 1.5, 16)
for m in [2, 4, 8]:
    right_ax.plot(betas, [ising_log_z((200, m), 0, b, b) / (200 * m) for b in betas], label=f"{m} columns")
right_ax.plot(betas, [mrf.onsager(b) for b in betas], "k--", label="infinite")
right_ax.set(xlabel="β", ylabel="log Z per site")
right_ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Once the tables are large, each column a little more than doubles the time. A day buys about 20 more
# columns than a twentieth of a second does, so a width of just over 30. But $2^{30}$ floats take 8 GB, and
# memory runs out first. A wide, short lattice should be turned on its side, with $\beta_h$ and $\beta_v$
# swapped. At $\beta = 0$ every field has $q = 1$, so $\log Z / n = \log 2$. The slope is the expected number
# of agreeing pairs per site. It tends to the number of pairs per site, about $2 - 1/m$.
# END SOLUTION

# %% [markdown]
# ## 4. The likelihood
#
# The log-likelihood of a field is $\ell = \log q(x) - \log Z$.


# %%
def log_likelihood(x, alpha, beta_h, beta_v):
    """Return log p(x) under the extended Ising model."""
    # BEGIN SOLUTION
    log_q = alpha * x.sum() + beta_h * (x[:, 1:] == x[:, :-1]).sum() + beta_v * (x[1:] == x[:-1]).sum()
    return log_q - ising_log_z(x.shape, alpha, beta_h, beta_v)
    # END SOLUTION


# %% [markdown]
# ## 5. An estimate, with its standard error
#
# Take $\alpha = 0$ and $\beta_h = \beta_v = \beta$. Find the $\hat\beta$ that maximises $\ell$, to three
# decimals; you may assume that it lies between $-1$ and 3. Its standard error is
# $1 / \sqrt{-\ell''(\hat\beta)}$. The second difference
# $(\ell(\beta + h) - 2\ell(\beta) + \ell(\beta - h)) / h^2$ with $h = 0.001$ is accurate enough. A fine
# grid of values would be too slow: see `minimize_scalar`.


# %%
def mle(x):
    """Return (the estimate of beta, its standard error)."""

    # BEGIN SOLUTION
    def compute_ell(beta):
        return log_likelihood(x, 0, beta, beta)

    beta = minimize_scalar(lambda beta: -compute_ell(beta), bounds=(-1, 3)).x
    h = 0.001
    curvature = (compute_ell(beta + h) - 2 * compute_ell(beta) + compute_ell(beta - h)) / h**2
    return beta, 1 / np.sqrt(-curvature)
    # END SOLUTION


# %% [markdown]
# **Experiment B.** With `mrf.sample`, draw fields of 6 columns and 10, 40 and 160 rows at $\beta = 0.6$.
# For each, plot $\ell(\beta)$ less its maximum.
#
# **Experiment C.** Estimate $\beta$ from each of 200 fields of 30×6 sites. Plot a histogram of
# $(\hat\beta - \beta) / \text{standard error}$ under the standard normal density, and count how often the
# interval $\hat\beta \pm 1.96$ standard errors covers the truth.
#
# **Question B.** How does the width of the curve depend on the number of rows? Is your coverage compatible
# with 95%? Show that $-\ell''$ is the variance of the number of agreeing pairs, and deduce that $\ell$ has
# at most one peak. For which fields has it none?

# %%
# BEGIN SOLUTION
rng = np.random.default_rng(1)
_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
betas = np.linspace(0.1, 1.1, 61)
for row_count in [10, 40, 160]:
    x = mrf.sample(mrf.Ising((row_count, 6), beta=0.6), rng=rng)
    curve = np.array([log_likelihood(x, 0, b, b) for b in betas])
    left_ax.plot(betas, curve - curve.max(), label=f"{row_count} rows")
left_ax.axvline(0.6, color="grey", linestyle=":")
left_ax.set(xlabel="β", ylabel="log-likelihood, less its maximum", ylim=(-8, 0.5))
left_ax.legend()

draws = mrf.sample(mrf.Ising((30, 6), beta=0.6), 200, rng=rng)
estimates, standard_errors = np.transpose([mle(x) for x in draws])
z_scores = (estimates - 0.6) / standard_errors
print(f"coverage: {np.mean(np.abs(z_scores) < 1.96):.1%}")
grid = np.linspace(-4, 4, 101)
right_ax.hist(z_scores, np.linspace(-4, 4, 17), density=True)
right_ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), "k")
right_ax.set(xlabel="error, in standard errors", ylabel="density")
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Four times the rows halves the width, as for independent data: rows that are far apart *are* nearly
# independent. A coverage from 200 fields has a standard error of 1.5 points, so anything from 92% to 98% is
# compatible. With $S$ the number of agreeing pairs, $\ell = \beta S(x) - \log Z$, so
# $\ell' = S(x) - \operatorname{E} S$ and $\ell'' = -\operatorname{Var} S < 0$. A strictly concave function
# has at most one peak. There is none if $S(x)$ is as large or as small as it can be: for a plain field or a
# chequerboard, $\ell$ rises for ever as $\beta$ goes to $+\infty$ or $-\infty$.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_array, compare, part, random_shape, require

OVERFLOW_HINT = "Z itself is too large for a float here: rescale at each step, or work with logarithms."


def enumerate_log_z(factors):
    """Return log Z by enumerating every configuration."""
    log_q = 0
    for t, factor in enumerate(factors):
        log_q = log_q + factor.reshape((1,) * t + factor.shape + (1,) * (len(factors) - 1 - t))
    return np.log(np.exp(log_q).sum())


def check_factors(answer, rng, cases):
    for state_count, lag in cases:
        factors = list(rng.normal(size=(int(rng.integers(3, 6)), *[state_count] * (lag + 1))))
        transposed = [factor.T for factor in factors]
        mistakes = {
            "Return log Z, not Z.": np.exp(enumerate_log_z(factors)),
            "The axes are reversed: the first belongs to the earliest variable.": enumerate_log_z(transposed),
            "The last factor is left out.": enumerate_log_z(factors[:-1]),
            "The first factor is left out.": enumerate_log_z(factors[1:]),
        }
        hint = "Line the table up with the first axes of the factor, and sum over the very first."
        compare(answer(factors), enumerate_log_z(factors), hint, mistakes)
    # Factors that depend on their last variable alone make the sum a product.
    log_weights = rng.normal(4, 1, (400, state_count))
    expected = np.log(np.exp(log_weights).sum(axis=1)).sum() + lag * np.log(state_count)
    factors = [np.zeros((state_count,) * (lag + 1)) + row for row in log_weights]
    compare(answer(factors), expected, OVERFLOW_HINT)


def compute_log_z_and_mistakes(shape, alpha, beta_h, beta_v):
    """Return log Z, and the result of each common mistake by its hint."""

    def compute_log_z(sites, *theta):
        return mrf.log_partition(mrf.ExtendedIsing(sites, *theta))

    swapped = compute_log_z(shape, alpha, beta_v, beta_h)
    return compute_log_z(shape, alpha, beta_h, beta_v), {
        "Rows and columns are swapped: horizontal pairs lie in the same row.": swapped,
        "Each pair is counted twice.": compute_log_z(shape, alpha, 2 * beta_h, 2 * beta_v),
        "Remember alpha.": compute_log_z(shape, 0, beta_h, beta_v),
    }


@part("chain_log_z", points=3)
def check_chain_log_z(answer, rng):
    check_factors(answer, rng, [(2, 1), (4, 1), (3, 1)])


@part("lag_log_z", points=5)
def check_lag_log_z(answer, rng):
    check_factors(answer, rng, [(2, 2), (3, 1), (2, 4), (3, 2)])


@part("ising_log_z", points=6)
def check_ising_log_z(answer, rng):
    for shape in [(3, 2), (2, 4), random_shape(rng, 3, 6), random_shape(rng, 3, 6)]:
        alpha, beta_h, beta_v = rng.normal(0.3, 0.5, 3)
        expected, mistakes = compute_log_z_and_mistakes(shape, alpha, beta_h, beta_v)
        if (site_count := shape[0] * shape[1]) <= 12:
            states = np.indices((2,) * site_count)
            m = shape[1]
            horizontal_terms = (states[1:] == states[:-1]) * beta_h
            other_terms = alpha * states.sum(axis=0) + beta_v * (states[m:] == states[:-m]).sum(axis=0)
            is_within_row = np.arange(1, site_count) % m > 0
            for hint, log_q in {
                "The first site of a row has no neighbour to its left.": other_terms
                + horizontal_terms.sum(axis=0),
                "The top row's charges are missing from the first factor.": (
                    other_terms
                    - alpha * states[:m].sum(axis=0)
                    + horizontal_terms[m:][is_within_row[m:]].sum(axis=0)
                ),
            }.items():
                mistakes[hint] = np.log(np.exp(log_q).sum())
        hint = "Is every site and every pair charged exactly once?"
        compare(answer(shape, alpha, beta_h, beta_v), expected, hint, mistakes)
    theta = rng.uniform(0.9, 1.3, 3)
    compare(answer((250, 3), *theta), mrf.log_partition(mrf.ExtendedIsing((250, 3), *theta)), OVERFLOW_HINT)


@part("log_likelihood", points=2)
def check_log_likelihood(answer, rng):
    for _ in range(4):
        shape = random_shape(rng, 3, 6)
        alpha, beta_h, beta_v = rng.normal(0.3, 0.5, 3)
        x = rng.integers(2, size=shape)
        log_q = mrf.ExtendedIsing(shape, alpha, beta_h, beta_v).log_q(x)
        swapped = mrf.ExtendedIsing(shape, alpha, beta_v, beta_h).log_q(x)
        doubled = mrf.ExtendedIsing(shape, alpha, 2 * beta_h, 2 * beta_v).log_q(x)
        log_z, wrong_log_zs = compute_log_z_and_mistakes(shape, alpha, beta_h, beta_v)
        mistakes = {hint: log_q - value for hint, value in wrong_log_zs.items()} | {
            "Subtract log Z.": log_q,
            "The sign is reversed: a log-probability is negative.": log_z - log_q,
            "Rows and columns are swapped in log q.": swapped - log_z,
            "Each pair is counted twice in log q.": doubled - log_z,
        }
        compare(answer(x, alpha, beta_h, beta_v), log_q - log_z, "It is log q(x) less log Z.", mistakes)


@part("mle", points=4)
def check_mle(answer, rng):
    for shape, beta in [((12, 3), rng.uniform(0.4, 0.8)), ((9, 4), rng.uniform(-0.4, 0))]:
        model = mrf.Ising(shape, beta)
        pair_count = 2 * shape[0] * shape[1] - sum(shape)
        draws = mrf.sample(model, 100, rng=rng)
        x = next(x for x in draws if 0.35 < model.statistics(x)[0] / pair_count < 0.85)
        estimate = mrf.mle(model, x).model
        standard_error = mrf.moments(estimate).covariance[0, 0] ** -0.5
        actual = as_array(answer(x))
        require(actual.size == 2, "Return two numbers: the estimate and its standard error.")
        hint = "Maximise the log-likelihood between -1 and 3. A minimiser needs its negative."
        compare(actual.flat[0], estimate.beta, hint, tol=2e-3)
        mistakes = {
            "That is the variance: take its square root.": standard_error**2,
            "Do not divide by the number of sites: the curvature has it already.": standard_error
            / np.sqrt(x.size),
        }
        hint = "The standard error is 1 / sqrt(-curvature)."
        compare(actual.flat[1], standard_error, hint, mistakes, tol=2e-3)
