"""Time a workload and its baseline, and print the speed-up beside its target.

``time_mcising.py`` imports this module under Python 3.13, so it must not use later syntax.
"""

import importlib
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from types import ModuleType

#: After one warm-up run, a workload is repeated until it reaches both minima.
MIN_RUN_COUNT = 3
MIN_TOTAL_SECONDS = 0.5
#: A workload whose first run takes longer is not repeated.
MAX_REPEATED_SECONDS = 3


class PeerNotInstalledError(Exception):
    """A peer library is not installed."""


@dataclass(frozen=True)
class Benchmark:
    """One row of a speed table.

    `time_mrftext` and `time_baseline` return seconds. The baseline is a peer library's time for the same
    workload, or a budget. `target_speedup` is the minimum ratio of the baseline's time to mrftext's.
    """

    title: str
    time_mrftext: Callable[[], float]
    baseline_title: str
    time_baseline: Callable[[], float]
    target_speedup: float


def measure_seconds(workload: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """Return the median time of `workload` after a warm-up run, or that of a single long run."""
    durations: list[float] = []
    while len(durations) < 1 + MIN_RUN_COUNT or sum(durations[1:]) < MIN_TOTAL_SECONDS:
        start_time = clock()
        workload()
        durations.append(clock() - start_time)
        if durations[0] > MAX_REPEATED_SECONDS:
            return durations[0]
    return median(durations[1:])


def import_peer(name: str) -> ModuleType:
    """Return the module `name`, or raise PeerNotInstalledError."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise PeerNotInstalledError(name) from None


@cache
def time_mcising_sweep(side: int = 64, algorithm: str = "metropolis") -> float:
    """Return the time of one sweep of the torus at beta 0.8, measured in mcising's interpreter."""
    interpreter = Path(__file__).parents[1] / ".venv-mcising/bin/python"
    if not interpreter.exists():
        raise PeerNotInstalledError("mcising")
    script = Path(__file__).with_name("time_mcising.py")
    return float(subprocess.check_output([interpreter, script, str(side), algorithm]))


def run_benchmark(benchmark: Benchmark) -> None:
    """Time `benchmark`, and print its row of a Markdown table."""
    seconds = benchmark.time_mrftext()
    target = f"{benchmark.target_speedup:g}×"
    try:
        baseline_seconds = benchmark.time_baseline()
        speedup = baseline_seconds / seconds
        status = "met" if speedup >= benchmark.target_speedup else "MISSED"
        cells = [format_duration(baseline_seconds), f"{speedup:.3g}×", target, status]
    except PeerNotInstalledError as error:
        cells = [f"{error} is not installed", "", target, "not compared"]
    print_row([benchmark.title, format_duration(seconds), benchmark.baseline_title, *cells])


def print_header(title: str, column_names: list[str]) -> None:
    """Print `title` and the header of a Markdown table."""
    print(f"\n{title}\n")
    print_row(column_names)
    print("|---" * len(column_names) + "|")


def print_row(cells: list[str]) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(cells) + " |", flush=True)


def format_duration(seconds: float) -> str:
    """Return `seconds` to three significant digits, in s or ms."""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
