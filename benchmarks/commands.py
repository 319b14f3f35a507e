"""The latency of the command line, from the interpreter's start to its exit."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib.resources import files

from harness import Benchmark, measure_seconds


def time_command(*arguments: str) -> float:
    """Return the CPU time of one command, with its bytecode cached as after an installation."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "mrftext", *arguments]
    run_command = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
    run_command()
    return measure_seconds(run_command, _get_child_cpu_time)


def _get_child_cpu_time() -> float:
    """Return the CPU time of finished child processes, or on Windows, which lacks it, the wall-clock time."""
    times = os.times()
    return time.perf_counter() if sys.platform == "win32" else times.children_user + times.children_system


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    yield Benchmark("The command mrftext --help", partial(time_command, "--help"), "0.3 s", lambda: 0.3, 1)
    hopkins_path = str(files("mrftext.data") / "hopkins.csv")
    yield Benchmark(
        "The command mrftext fit, on the Hopkins map, with standard errors",
        partial(time_command, "fit", hopkins_path, "--threshold", "0"),
        "1.5 s",
        lambda: 1.5,
        1,
    )
