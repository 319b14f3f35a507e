"""Reading a table of a million rows, beside `pandas.read_csv`."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from harness import Benchmark, measure_seconds

from mrftext import read_table

SIDE_LENGTH = 1000
MAX_TIME_RATIO = 1.5


def create_survey() -> pd.DataFrame:
    """Return a survey with a row for each site, and a few missing values."""
    rng = np.random.default_rng(0)
    row_count = SIDE_LENGTH**2
    northing, easting = 50 * np.indices((SIDE_LENGTH, SIDE_LENGTH)).reshape(2, -1)
    altitude = np.where(rng.random(row_count) < 0.01, np.nan, rng.uniform(0, 900, row_count).round(1))
    return pd.DataFrame(
        {
            "plot": [f"P{index}" for index in range(row_count)],
            "easting": easting,
            "northing": northing,
            "altitude": altitude,
            "habitat": rng.choice(["wood", "heath", "wet grass"], row_count),
            "stand": rng.choice(["1.1", "1.10", "1.2"], row_count),
            "present": rng.integers(2, size=row_count),
        }
    )


def time_reader(read: Callable[[Path], object], column_names: list[str], options: dict[str, Any]) -> float:
    """Return the CPU time of reading some columns of the survey, written with the `options` of ``to_csv``."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "survey.csv")
        create_survey()[column_names].to_csv(path, index=False, **options)
        return measure_seconds(partial(read, path))


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    numbers = ["easting", "northing", "altitude", "present"]
    labels = [*numbers, "habitat"]
    cases: list[tuple[str, list[str], dict[str, Any]]] = [
        ("numbers", numbers, {}),
        ("numbers and labels", labels, {}),
        ("numbers and quoted labels", [*labels, "stand"], {"quoting": csv.QUOTE_STRINGS}),
        ("numbers, labels and unique identifiers", ["plot", *labels], {}),
        ("every cell quoted", labels, {"quoting": csv.QUOTE_ALL}),
        (
            "semicolons, decimal commas and CRLF",
            labels,
            {"sep": ";", "decimal": ",", "lineterminator": "\r\n"},
        ),
    ]
    for title, column_names, options in cases:
        read_csv = partial(pd.read_csv, sep=options.get("sep", ","), decimal=options.get("decimal", "."))
        yield Benchmark(
            f"read_table, a million rows: {title}",
            partial(time_reader, read_table, column_names, options),
            "pandas.read_csv",
            partial(time_reader, read_csv, column_names, options),
            round(1 / MAX_TIME_RATIO, 3),
        )
