"""Fields and surveys to practise on.

Most come with the package. Three belong to others, and are downloaded from their makers on first use.
"""

import os
from contextlib import AbstractContextManager
from importlib.resources import as_file, files
from pathlib import Path

import numpy as np
lazy import pandas as pd
lazy import pooch

from mrftext._arguments import Array
from mrftext.files import read_field, read_table

#: The environment variable that moves the folder of downloads.
CACHE_VARIABLE = "MRFTEXT_DATA"

_HOST = "https://raw.githubusercontent.com"
_AGRIDAT = "kwstat/agridat/5919e3fb126c9c6da48946d0e8648d410dbddc53/data"
_WOLTERS = "kramsretlow/Autologistic.jl/34c47fd4b3a0eb45e2932012e24bd14f62d91510/assets"
#: Each file's folder, at a fixed commit, and its SHA-256.
_DOWNLOADS = {
    "besag.endive.txt": (_AGRIDAT, "58f22c3a9d2ba0fdbb2c7fdd42de2768251d2a1aaeacffa974dade19b2b84d00"),
    "gumpertz.pepper.txt": (_AGRIDAT, "ed4a41883dc83b95a471b35e895bb4150a5509458f303dfd098e85f62e3105b4"),
    "hydrocotyle.csv": (_WOLTERS, "2518ff15067c15c75f58a45a5b4e5b14f8739b2dcfe09b658509135357ad6121"),
}


def hopkins() -> Array:
    """Return where herb remains were found in 40×40 quadrats of burnt savanna.

    Returns
    -------
    ndarray of int8
        1 where a quadrat held 10 g or more, which is any of the weight classes above 0.

    Notes
    -----
    The data are from B. Hopkins (1965), Journal of Applied Ecology 2, 367–381, as given in the
    R package spData under the CC0 licence.

    Examples
    --------
    >>> x = hopkins()
    >>> x.shape
    (40, 40)
    >>> x[0, :8]
    array([0, 0, 0, 0, 1, 1, 1, 0], dtype=int8)
    """
    with _shipped("hopkins.csv") as path:
        return (np.loadtxt(path, delimiter=",") > 0).astype(np.int8)


def horse() -> Array:
    """Return a 328×400 silhouette of a horse, with 1 for the horse and 0 for the background.

    Notes
    -----
    The picture is by Andreas Preuss, from openclipart, as given in scikit-image under the CC0 licence.
    A grey pixel on the outline belongs to the horse if it is more than half dark.

    Examples
    --------
    >>> x = horse()
    >>> x.shape, round(float(x.mean()), 2)
    ((328, 400), 0.33)
    """
    with _shipped("horse.png") as path:
        return read_field(path, threshold=0.5)


def sisim_picture() -> Array:
    """Return a 128×128 picture made by sequential indicator simulation, which wraps round like a torus.

    Notes
    -----
    The thesis does not give its picture. We made this one, with ``data/make_sisim.py``.

    Examples
    --------
    >>> x = sisim_picture()
    >>> x.shape, round(float(x.mean()), 2)
    ((128, 128), 0.48)
    """
    with _shipped("sisim.png") as path:
        return read_field(path)


def sisim_theta() -> Array:
    """Return the 13 parameters at which the Sisim model imitates `sisim_picture`.

    On a 64×64 torus, its draws have the picture's share of black and its correlations at the 12 offsets.

    Notes
    -----
    The thesis does not give its values. We fitted these by Monte Carlo maximum likelihood.

    Examples
    --------
    >>> from mrftext import Lattice, Sisim
    >>> model = Sisim(Lattice((64, 64), boundary="torus"), sisim_theta())
    >>> model.theta_1 < 0  # horizontal neighbours attract
    True
    """
    with _shipped("sisim_theta.csv") as path:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)


def survey() -> pd.DataFrame:
    """Return a simulated survey of a marsh plant in 2,000 cells of an island. No part of it was observed.

    Returns
    -------
    pandas.DataFrame
        ``easting`` and ``northing`` (metres, on a grid of 50), ``altitude`` (metres), ``wetness`` (per
        cent, 12 missing), ``habitat`` (grass, heath or wood) and ``present`` (0 or 1, 8 missing).

    Notes
    -----
    ``data/make_survey.py`` drew the plant exactly from the default `Autologistic` model, with the formula
    ``altitude + wetness + habitat``. The intercept is -0.2, altitude has -0.01, wetness 0.025, heath -0.3
    and wood -0.8, and lam is 0.9. The missing values were lost at random.

    Examples
    --------
    >>> survey().shape
    (2000, 6)
    """
    with _shipped("survey.csv") as path:
        return read_table(path)


def endive() -> Array:
    """Return which of 14×179 endive plants had footrot. The file is downloaded on first use.

    Notes
    -----
    The data are from J. Besag (1978) and N. Friel and A. N. Pettitt (2004), as given in K. Wright's
    R package agridat under the MIT licence.
    """
    return read_field(_downloaded("besag.endive.txt"))


def pepper() -> pd.DataFrame:
    """Return a survey of Phytophthora in two 20×20 fields of peppers. The file is downloaded on first use.

    Returns
    -------
    pandas.DataFrame
        ``field`` (F1 or F2), ``row``, ``quadrat``, ``disease`` (Y or N), ``water`` (in the soil, 9 missing)
        and ``leaf`` (the leaf assay).

    Notes
    -----
    The data are from M. Gumpertz, J. Graham and J. Ristaino (1997), as given in K. Wright's R package
    agridat under the MIT licence.
    """
    return read_table(_downloaded("gumpertz.pepper.txt"))


def hydrocotyle() -> pd.DataFrame:
    """Return a plant's presence in 2,995 cells of an irregular region. The file is downloaded on first use.

    Returns
    -------
    pandas.DataFrame
        ``X``, ``Y``, ``altitude``, ``temperature`` and ``obs`` (0 or 1). One cell has no neighbour.

    Notes
    -----
    The data are from doi:10.1016/j.ecolmodel.2007.04.024, as given in M. Wolters's Autologistic.jl under
    the MIT licence.
    """
    return read_table(_downloaded("hydrocotyle.csv"))


def _downloaded(name: str) -> Path:
    """Return the path of a file in the cache, which is fetched unless a true copy is there."""
    folder, checksum = _DOWNLOADS[name]
    url = f"{_HOST}/{folder}/{name}"
    cache = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("mrftext")).expanduser()
    remedy = f"save {url} as {cache / name}, or set {CACHE_VARIABLE} to a folder that holds it"
    # Left to itself, pooch would replace a copy that the user has edited.
    if (cache / name).exists() and pooch.file_hash(cache / name) != checksum:
        raise OSError(f"{cache / name} differs from the published file; move it away, or {remedy}")
    downloader = pooch.HTTPDownloader(stream=False)  # a stream would stay open after an HTTP error
    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", name, cache, downloader=downloader))
    except OSError as error:
        raise OSError(f"{name} could not be downloaded ({type(error).__name__}); {remedy}") from error
    except ValueError as error:
        raise OSError(f"the download of {name} has the wrong SHA-256 and was discarded; {remedy}") from error


def _shipped(name: str) -> AbstractContextManager[Path]:
    """Return the path of a file that comes with the package."""
    return as_file(files("mrftext.data") / name)
