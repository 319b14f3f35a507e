"""Make survey.csv, a simulated survey of a marsh plant on an island. No part of it was observed.

The plant is an exact draw from the symmetric autologistic model with four neighbours and the parameters
in TRUTH. Run ``python data/make_survey.py`` to write the file again.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

import mrftext as mrf

SHAPE = (48, 64)
CELLS = 2000
#: The side of a cell, and the centre of the south-western one, in metres.
SIDE, ORIGIN = 50, (412_025, 6_583_025)
TRUTH = {
    "intercept": -0.2,
    "altitude": -0.01,
    "wetness": 0.025,
    "habitat[T.heath]": -0.3,
    "habitat[T.wood]": -0.8,
    "lam": 0.9,
}


def smooth_noise(rng: np.random.Generator, reach: float) -> np.ndarray:
    """Return a map with mean 0 and variance 1 that varies over about `reach` cells."""
    noise = ndimage.gaussian_filter(rng.normal(size=SHAPE), reach)
    return (noise - noise.mean()) / noise.std()


def make_survey(seed: int = 1) -> pd.DataFrame:
    """Shape an island, give it soils and habitats, draw the plant, and lose a few readings."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(SHAPE)
    dome = -(np.hypot(rows / (SHAPE[0] - 1) - 0.5, columns / (SHAPE[1] - 1) - 0.5) ** 2)
    height = 16 * dome + 0.55 * smooth_noise(rng, 4) + 0.15 * smooth_noise(rng, 1.5)
    sea = np.sort(height, axis=None)[-CELLS - 1]
    land = height > sea
    altitude = (40 * (height - sea)).round(1)
    wetness = 45 - 0.08 * altitude + 9 * smooth_noise(rng, 2.5) + rng.normal(0, 4, SHAPE)
    wetness = wetness.clip(1, 99).round(1)
    claims = [
        smooth_noise(rng, 2.5) + 0.3,
        smooth_noise(rng, 2.5) + (altitude - 70) / 80,
        smooth_noise(rng, 2.5),
    ]
    habitat = np.array(["grass", "heath", "wood"])[np.argmax(claims, axis=0)]

    covariates = {"altitude": altitude, "wetness": wetness}
    covariates |= {f"habitat[T.{level}]": habitat == level for level in ("heath", "wood")}
    model = mrf.Autologistic(mrf.Lattice(SHAPE, region=land), covariates).with_params(**TRUTH)
    present = mrf.sample(model, method="exact", rng=rng)

    table = pd.DataFrame(
        {
            "easting": ORIGIN[0] + SIDE * columns[land],
            "northing": ORIGIN[1] + SIDE * (SHAPE[0] - 1 - rows[land]),
            "altitude": altitude[land],
            "wetness": wetness[land],
            "habitat": habitat[land],
            "present": pd.array(present[land], "Int8"),
        }
    )
    lost = rng.choice(CELLS, 20, replace=False)
    table.loc[lost[:12], "wetness"] = np.nan
    table.loc[lost[12:], "present"] = pd.NA
    return table


if __name__ == "__main__":
    make_survey().to_csv(
        Path(__file__).with_name("survey.csv"), index=False, na_rep="NA", lineterminator="\n"
    )
