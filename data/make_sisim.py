"""Make the Sisim training picture and fit the 13 parameters that imitate it.

The thesis gives neither its picture nor its values, so these are our own. To make both files again::

    python data/make_sisim.py [FOLDER]

Sequential indicator simulation visits the sites in a random order. At each it predicts the chance of
black from the nearest sites already visited, by simple kriging, and tosses a coin with that chance.

The picture is not a draw from any Sisim model, so different estimators aim at different parameters. We
want the model whose draws have the picture's share of black and its correlations, and that is the one
of maximum likelihood: its equations say that the statistics' means equal their values in the picture.
"""

import sys
from pathlib import Path

import numpy as np

import mrftext as mrf
from mrftext._arguments import Array

SEED = 2009
SHAPE = (128, 128)
SHARE_OF_BLACK = 0.45
#: The distances at which the correlation first reaches zero, along the grain and across it.
RANGES = (4.1, 3.7)
#: The direction of the grain, anticlockwise from the horizontal.
GRAIN = np.radians(45)
#: The share of the variance that is noise. It keeps the kriging equations well conditioned.
NUGGET = 0.02
#: Each prediction uses this many of the nearest visited sites, within this many rows and columns.
NEAREST, REACH = 32, 8
#: The lattice of the study, on which the draws are to match the picture.
TORUS = mrf.Lattice((64, 64), boundary="torus")


def correlation(offsets: Array) -> Array:
    """Return the correlation that kriging assumes, at offsets whose last axis is (rows, columns).

    It dips below zero before it dies away, which geologists call a hole effect. That keeps the patches
    of similar sizes. Very large ones would make the fitted model's Gibbs chains slow to forget.
    """
    up, right = -offsets[..., 0], offsets[..., 1]
    along, across = right * np.cos(GRAIN) + up * np.sin(GRAIN), up * np.cos(GRAIN) - right * np.sin(GRAIN)
    h = np.hypot(along / RANGES[0], across / RANGES[1])
    return (1 - NUGGET) * (1 - h**2) * np.exp(-(h**2)) + NUGGET * (h == 0)


def simulate(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Return a picture made by sequential indicator simulation. It wraps round, like the model."""
    offsets = np.argwhere(np.ones((2 * REACH + 1, 2 * REACH + 1))) - REACH
    offsets = offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")]
    picture = np.full(shape, np.nan)
    for site in rng.permutation(np.argwhere(np.isnan(picture))):
        around = picture[*((site + offsets) % shape).T]
        known = np.flatnonzero(~np.isnan(around))[:NEAREST]
        near = offsets[known]
        weights = np.linalg.solve(correlation(near[:, None] - near), correlation(near))
        # Kriging is linear, so this can stray outside [0, 1]. The toss then treats it as 0 or 1.
        chance = SHARE_OF_BLACK + weights @ (around[known] - SHARE_OF_BLACK)
        picture[*site] = rng.random() < chance
    return picture.astype(np.int8)


def fit(picture: Array, rng: np.random.Generator, chains: int = 400, steps: int = 40) -> Array:
    """Return the parameters at which draws on `TORUS` have the picture's statistics per site.

    This is Newton's method on the log-likelihood, whose gradient is the target less the statistics'
    mean and whose Hessian is minus their covariance. Gibbs chains estimate both, and carry on from one
    step to the next. The second half of the steps is averaged, to remove most of their noise.
    """
    whole = mrf.Sisim(mrf.Lattice(picture.shape, boundary="torus"))
    target = whole.statistics(picture) * np.prod(TORUS.shape) / picture.size
    theta = mrf.mple(whole, picture).model.theta
    x = rng.random((chains, *TORUS.shape)) < picture.mean()
    path = []
    for _ in range(steps):
        model = mrf.Sisim(TORUS, theta)
        x = mrf.gibbs(model, x, 100, rng=rng)
        statistics = model.statistics(x)
        gradient = target - statistics.mean(axis=0)
        step = np.linalg.solve(np.cov(statistics.T), gradient)
        # The draws say little about models whose statistics lie over two standard deviations away.
        theta = theta + step * min(1, 2 / np.sqrt(gradient @ step))
        path.append(theta)
    return np.mean(path[steps // 2 :], axis=0)


def main(folder: Path) -> None:
    """Write ``sisim.png`` and ``sisim_theta.csv`` into `folder`."""
    painter, fitter = np.random.default_rng(SEED).spawn(2)
    picture = simulate(SHAPE, painter)
    theta = fit(picture, fitter)
    mrf.write_field(folder / "sisim.png", picture)
    rows = [f"theta_{s},{value:.4f}\n" for s, value in enumerate(theta)]
    (folder / "sisim_theta.csv").write_text("".join(["parameter,value\n", *rows]), encoding="ascii")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
