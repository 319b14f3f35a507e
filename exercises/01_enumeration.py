# %% [markdown]
# # A lattice small enough to list
#
# A model of a whole picture sounds like something that can only be simulated. But a 3×3 picture has just
# 512 colourings, and a computer can write down the probability of every one. With that table in hand, each
# claim of the theory becomes a sum that you can do. In this assignment you build the table, discover the
# Markov property in it, and then go backwards: from a bare table to the model that made it.
#
# **Read first:** the chapters *Fields and cliques* and *The Hammersley–Clifford theorem*.
#
# **How to work.** Fill in the six functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

# %% [markdown]
# ## 1. Every field
#
# A *field* is an array `x[row, column]` of 0 (white) and 1 (black). A lattice of $n$ sites has $2^n$ of
# them. Return them all, in any order, as an array of shape `(2**n, rows, columns)`.
# `itertools.product` will help.


# %%
def all_fields(shape):
    """Return every field of the shape (rows, columns), stacked on the first axis."""
    # BEGIN SOLUTION
    return np.array(list(itertools.product([0, 1], repeat=shape[0] * shape[1]))).reshape(-1, *shape)
    # END SOLUTION


# %% [markdown]
# ## 2. The score of a field
#
# The extended Ising model rewards black sites, and neighbours that agree:
#
# $$\log q(x) = \alpha \sum_i x_i + \beta_h \sum_{\text{horizontal } i \sim j} [x_i = x_j]
#   + \beta_v \sum_{\text{vertical } i \sim j} [x_i = x_j].$$
#
# A horizontal pair lies side by side in one row. Each pair counts once, and the edges do not wrap round.
# So `[[1, 1, 0], [1, 0, 0]]` scores $3\alpha + 2\beta_h + 2\beta_v$.


# %%
def log_q(x, alpha, beta_h, beta_v):
    """Return the log of the unnormalised probability of one field."""
    # BEGIN SOLUTION
    return alpha * x.sum() + beta_h * (x[:, 1:] == x[:, :-1]).sum() + beta_v * (x[1:] == x[:-1]).sum()
    # END SOLUTION


# %% [markdown]
# ## 3. The table
#
# The probability of a field is $p(x) = q(x) / Z$, where $Z = \sum_x q(x)$. Number the sites row by row from
# 0, and store $p$ in an array with one axis of length 2 for each site, so that `table[tuple(x.ravel())]`
# is $p(x)$. Summing over an axis then sums out a site.
#
# Your function must survive $\beta = 200$, although $e^{710}$ is too large for a float. What may you
# subtract from every $\log q(x)$ without changing $p$?


# %%
def probability_table(shape, alpha, beta_h, beta_v):
    """Return p as an array of shape (2,) * n."""
    # BEGIN SOLUTION
    log_weights = np.zeros((2,) * (shape[0] * shape[1]))
    for x in all_fields(shape):
        log_weights[tuple(x.ravel())] = log_q(x, alpha, beta_h, beta_v)
    q = np.exp(log_weights - log_weights.max())
    return q / q.sum()
    # END SOLUTION


# %% [markdown]
# **Experiment A.** Take a 3×3 lattice with $\alpha = 0$ and $\beta_h = \beta_v = \beta$. Plot the
# distribution of the number of black sites for $\beta = 0$, 0.5, 1 and 2. Then draw the eight most probable
# fields at $\beta = 0.5$, with `mrf.plot.field(x, ax=ax)`.
#
# **Question A.** At $\beta = 0.5$, is the most probable field a typical one? Why is every site black with
# probability exactly 1/2, whatever $\beta$ is?

# %%
# BEGIN SOLUTION
fields = all_fields((3, 3))  # in the same order as table.ravel()
for beta in [0, 0.5, 1, 2]:
    p = probability_table((3, 3), 0, beta, beta).ravel()
    plt.plot(np.bincount(fields.sum(axis=(1, 2)), p), "o-", label=f"β = {beta}")
plt.gca().set(xlabel="black sites", ylabel="probability")
plt.legend()

p = probability_table((3, 3), 0, 0.5, 0.5).ravel()
for ax, index in zip(plt.subplots(1, 8, figsize=(10, 1.8))[1], np.argsort(-p)):
    mrf.plot.field(fields[index], ax=ax).set_title(f"{p[index]:.3f}")
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# The two plain fields are the most probable, but together they have only 5% of the probability. Each mixed
# field is less likely, and there are far more of them. As $\beta$ grows the plain fields take over, and the
# distribution splits in two. Swapping the colours keeps every agreement, so $p(x) = p(1 - x)$, and each
# site is as often black as white. At $\beta = 2$ that average describes almost no actual field.
# END SOLUTION

# %% [markdown]
# ## 4. One site, given the rest
#
# From here on, your functions get a table and nothing else. It is positive, but need not come from an Ising
# model. By the definition of conditional probability,
#
# $$P(x_i = 1 \mid x_{-i}) = \frac{p(x_i = 1, x_{-i})}{p(x_i = 0, x_{-i}) + p(x_i = 1, x_{-i})}.$$
#
# Return this for every $x_{-i}$ at once: an array with one axis for each of the other sites, in their
# order. See `np.take`.


# %%
def conditional(table, i):
    """Return P(x_i = 1 given the rest), as an array of shape (2,) * (n - 1)."""
    # BEGIN SOLUTION
    return table.take(1, axis=i) / table.sum(axis=i)
    # END SOLUTION


# %% [markdown]
# ## 5. The Markov property
#
# Site $j$ is a *neighbour* of $i$ if changing $x_j$ changes $P(x_i = 1 \mid x_{-i})$, for at least one
# colouring of the other sites. Ignore changes below $10^{-9}$, which are rounding errors. Take care over the
# numbering: the array from `conditional` has no axis for $i$.


# %%
def neighbours(table, i):
    """Return the list of the sites on which the conditional distribution of site i depends."""
    # BEGIN SOLUTION
    probability = conditional(table, i)
    other_sites = [j for j in range(table.ndim) if j != i]
    return [j for axis, j in enumerate(other_sites) if np.abs(np.diff(probability, axis=axis)).max() > 1e-9]
    # END SOLUTION


# %% [markdown]
# **Experiment B.** With $\alpha = 0.5$ and $\beta = 1$ on the 3×3 lattice, find the neighbours of a corner
# and of the centre. Then make a 3×3 picture of the correlation between the top left corner and each site.
#
# **Question B.** The opposite corners are not neighbours. Are they independent? Say exactly what the Markov
# property claims about them.

# %%
# BEGIN SOLUTION
table = probability_table((3, 3), 0.5, 1, 1)
print("corner:", neighbours(table, 0), " centre:", neighbours(table, 4))

covariance = np.cov(fields.reshape(-1, 9).T, aweights=table.ravel(), ddof=0)
correlation = (covariance[0] / np.sqrt(covariance[0, 0] * covariance.diagonal())).reshape(3, 3)
print(correlation.round(2))
plt.matshow(correlation, vmin=0, vmax=1)
plt.colorbar(label="correlation with the top left corner")
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# The corner has the neighbours 1 and 3, and the centre has 1, 3, 5 and 7. Yet every correlation is
# positive, since influence passes along chains of neighbours. The Markov property is about *conditional*
# independence: once sites 1 and 3 are known, the far corner says nothing more about site 0.
# END SOLUTION

# %% [markdown]
# ## 6. From the table back to the model
#
# Any positive table can be written in exactly one way as $\log p(x) = \sum_A c_A \prod_{i \in A} x_i$, with
# one term for each set of sites $A$. Möbius inversion finds the coefficients:
#
# $$c_A = \sum_{B \subseteq A} (-1)^{|A| - |B|} \log p(1_B),$$
#
# where $1_B$ is black on $B$ and white everywhere else. The empty set is one of the subsets. The
# Hammersley–Clifford theorem says that $c_A = 0$ unless every two sites of $A$ are neighbours.


# %%
def coefficient(table, sites):
    """Return c_A, where A is a tuple of sites, which may be empty."""
    # BEGIN SOLUTION
    total = 0.0
    for subset_size in range(len(sites) + 1):
        for subset in itertools.combinations(sites, subset_size):
            x = tuple(int(i in subset) for i in range(table.ndim))
            total += (-1) ** (len(sites) - subset_size) * np.log(table[x])
    return total
    # END SOLUTION


# %% [markdown]
# **Experiment C.** List the coefficients that are not 0 in the table of experiment B. Then pretend that the
# centre cannot be seen: sum it out of the table, and list the coefficients again. Plot their sizes against
# $|A|$, before and after, on a logarithmic scale.
#
# **Question C.** Explain the coefficients of the first list by writing $[x_i = x_j]$ as a polynomial. Which
# new cliques appear in the second, and why those? What does that mean for a map with missing values?

# %%
# BEGIN SOLUTION
plt.figure(layout="constrained")
cases = {
    "all nine sites": (table, range(9)),
    "centre summed out": (table.sum(axis=4), [0, 1, 2, 3, 5, 6, 7, 8]),
}
for (label, (p, sites)), marker in zip(cases.items(), "ox"):
    subsets = [A for size in range(1, p.ndim + 1) for A in itertools.combinations(range(p.ndim), size)]
    coefficients = {tuple(sites[i] for i in A): c for A in subsets if abs(c := coefficient(p, A)) > 1e-9}
    print(label, {A: round(float(c), 3) for A, c in coefficients.items()}, sep="\n")
    plt.semilogy([len(A) for A in coefficients], np.abs(list(coefficients.values())), marker, label=label)
plt.gca().set(xlabel="sites in A", ylabel="|coefficient|", xticks=[1, 2, 3, 4])
plt.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Since $[x_i = x_j] = 1 - x_i - x_j + 2 x_i x_j$, each pair of neighbours has $c = 2\beta$, and a site with
# $d$ neighbours has $c = \alpha - d\beta$. Summing out the centre leaves the logarithm of a sum, which is a
# function of sites 1, 3, 5 and 7 together and does not split into pairs. Those four become one clique, with
# terms for all their pairs, their triples and the four at once. So the visible part of an Ising field is not
# an Ising field: all the sites round a hole become neighbours, and we cannot just delete the missing ones.
# END SOLUTION

# %% tags=["checks"]
import itertools

import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_array, as_field, compare, part, random_shape, require


def draw_small_shapes(rng):
    return [(2, 3), (3, 2), (1, int(rng.integers(2, 6))), (4, 2), (3, 3)]


def draw_polynomial(rng, site_count):
    """Return random coefficients by clique, and the probability table that they define."""
    cliques = [
        tuple(sorted(rng.choice(site_count, size, replace=False).tolist())) for size in (1, 1, 2, 2, 3)
    ]
    terms = {A: rng.choice([-1, 1]) * rng.uniform(0.4, 1.2) for A in cliques}
    states = np.indices((2,) * site_count)
    q = np.exp(sum(c * states[list(A)].prod(axis=0) for A, c in terms.items()))
    return terms, q / q.sum()


@part("all_fields", points=2)
def check_all_fields(answer, rng):
    for shape in draw_small_shapes(rng):
        field_count = 2 ** (shape[0] * shape[1])
        fields = as_field(answer(shape), (field_count, *shape))
        unique_count = len(np.unique(fields, axis=0))
        require(unique_count == field_count, "Some fields appear twice, and others not at all.")


@part("log_q", points=3)
def check_log_q(answer, rng):
    for shape in [*(random_shape(rng) for _ in range(8)), (1, 4)]:
        x = rng.integers(2, size=shape)
        alpha, beta_h, beta_v = rng.normal(size=3)

        def compute_log_q(x, *theta, boundary="free"):
            return mrf.ExtendedIsing(mrf.Lattice(x.shape, boundary), *theta).log_q(x)

        expected = compute_log_q(x, alpha, beta_h, beta_v)
        doubled = compute_log_q(x, alpha, 2 * beta_h, 2 * beta_v)
        swapped = compute_log_q(x, alpha, beta_v, beta_h)
        constant = beta_h * shape[0] * (shape[1] - 1) + beta_v * (shape[0] - 1) * shape[1]
        ones_only = alpha * x.sum() + beta_h * (x[:, 1:] * x[:, :-1]).sum() + beta_v * (x[1:] * x[:-1]).sum()
        mistakes = {
            "Each pair is counted twice, once from each end.": doubled,
            "Rows and columns are swapped: horizontal pairs lie in the same row.": swapped,
            "Pairs that disagree score 0 here, not -1 as with spins.": doubled - constant,
            "Two white sites agree too.": ones_only,
        }
        if min(shape) > 1:
            on_torus = compute_log_q(x, alpha, beta_h, beta_v, boundary="torus")
            mistakes["The edges must not wrap round."] = on_torus
        compare(answer(x, alpha, beta_h, beta_v), expected, "Try the example in the text by hand.", mistakes)


@part("probability_table", points=4)
def check_probability_table(answer, rng):
    for shape in draw_small_shapes(rng):
        alpha, beta_h, beta_v = rng.normal(size=3)
        enumeration = mrf.enumerate_fields(mrf.ExtendedIsing(shape, alpha, beta_h, beta_v))
        mistakes = {
            "Divide by Z, so that the table sums to 1.": enumeration.table
            * np.exp(enumeration.log_partition),
            "Reshape the result, so that each site has an axis.": enumeration.probabilities,
            "Number the sites row by row: are rows and columns swapped?": (
                mrf.enumerate_fields(mrf.ExtendedIsing(shape[::-1], alpha, beta_v, beta_h)).table
            ),
        }
        hint = "table[tuple(x.ravel())] must be p(x)."
        compare(answer(shape, alpha, beta_h, beta_v), enumeration.table, hint, mistakes)
    theta = rng.normal(0, 0.2), 200.0, 200.0
    expected = mrf.enumerate_fields(mrf.ExtendedIsing((2, 3), *theta)).table
    compare(answer((2, 3), *theta), expected, "Subtract the largest log q before taking exponentials.")


@part("conditional", points=3)
def check_conditional(answer, rng):
    for site_count, i in [(3, 1), (4, 0), (5, 4), (5, int(rng.integers(5)))]:
        p = rng.dirichlet(np.full(2**site_count, 3)).reshape((2,) * site_count)
        p_0, p_1 = np.moveaxis(p, i, 0)
        mistakes = {
            "That is the joint probability. Divide by the probability of the other sites.": p_1,
            "That is the chance of white.": p_0 / (p_0 + p_1),
            "Those are the odds, not the probability.": p_1 / p_0,
            "That is the marginal probability, which ignores the other sites.": p_1.sum(),
        }
        compare(answer(p, i), 1 / (1 + p_0 / p_1), "Keep the other axes in their order.", mistakes)


@part("neighbours", points=4)
def check_neighbours(answer, rng):
    for site_count, _ in itertools.product([5, 7], range(4)):
        terms, p = draw_polynomial(rng, site_count)
        for i in range(site_count):
            expected = sorted({j for A in terms if i in A for j in A} - {i})
            actual = answer(p, i)
            actual = as_array(list(actual) if isinstance(actual, set) else actual)
            actual = sorted(actual.ravel().astype(int).tolist())
            if i in actual or actual == [j - (j > i) for j in expected]:
                hint = (
                    "A site is not its own neighbour. Past site i, axis k of the conditional is site k + 1."
                )
            elif set(actual) > set(expected):
                hint = "Too many: allow for rounding, and test conditional dependence, not correlation."
            else:
                hint = "Try every colouring of the other sites: a neighbour may matter for only some."
            require(actual == expected, f"{hint} Expected {expected}, but got {actual}.")


@part("coefficient", points=4)
def check_coefficient(answer, rng):
    for site_count in (4, 6):
        terms, p = draw_polynomial(rng, site_count)
        terms[()] = np.log(p.flat[0])
        for A in [*terms, *itertools.combinations(range(site_count), 2), (0, 1, 2, 3)]:
            expected = terms.get(A, 0.0)
            mistakes = {
                "The sign is that of (-1)^(|A| - |B|), so that B = A counts positively.": -expected,
                "Include the empty set among the subsets.": expected - (-1) ** len(A) * terms[()],
            }
            compare(answer(p, A), expected, "Take logarithms, and make the sites outside B white.", mistakes)
