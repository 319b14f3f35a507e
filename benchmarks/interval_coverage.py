"""Measure the coverage of the 95% intervals of `mle` where the log-likelihood is far from quadratic.

Usage: python benchmarks/interval_coverage.py [REPLICATE_COUNT]
"""

import sys
import time
from collections import Counter

import numpy as np

import mrftext as mrf

MODEL = mrf.ExtendedIsing((22, 22), 0.25, 1.05, 1.05)
METHODS = ("auto", "normal")


def check_coverage(field: np.ndarray) -> np.ndarray | str:
    """Return whether each method's interval covers each parameter, or the error that was raised."""
    try:
        fit = mrf.mle(MODEL, field, rng=1)
        intervals = [fit.conf_int(method=method) for method in METHODS]
    except mrf.MRFError as error:
        return f"{type(error).__name__} at statistics {MODEL.statistics(field)}: {error}"
    return np.array([(each["lower"] <= MODEL.theta) & (MODEL.theta <= each["upper"]) for each in intervals])


def measure_coverage(replicate_count: int) -> None:
    """Print the running counts. Fields with equal sufficient statistics share one fit."""
    results = {}
    error_counts = Counter()
    covered_counts = np.zeros((len(METHODS), len(MODEL.names)), int)
    for field_count, field in enumerate(mrf.sample(MODEL, replicate_count, rng=1), 1):
        key = tuple(MODEL.statistics(field))
        if key not in results:
            results[key] = check_coverage(field)
        if isinstance(results[key], str):
            error_counts[results[key]] += 1
        else:
            covered_counts += results[key]
        if field_count % 25 == 0 or field_count == replicate_count:
            counts = dict(zip(METHODS, covered_counts.tolist()))
            fit_count = field_count - error_counts.total()
            print(f"{fit_count} fits of {field_count}; covered {MODEL.names}: {counts}", flush=True)
    for message, count in error_counts.items():
        print(f"{count} raised {message}")
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    measure_coverage(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
