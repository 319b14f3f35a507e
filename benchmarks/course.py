"""The latency of ``mrftext exercise check``, from the interpreter's start to its exit."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Benchmark

from mrftext.course import list_assignments, load_assignment

MAX_SECONDS = 10.0


def time_assignment_check(name: str) -> float:
    """Return the wall-clock time to check the solution, which must get full marks."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "work.py")
        load_assignment(name).write(path, solution=True)
        command = [sys.executable, "-m", "mrftext", "exercise", "check", path, "--seed", "1"]
        start_time = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start_time


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield a benchmark for each assignment."""
    for name in list_assignments():
        yield Benchmark(
            f"Check the assignment {name}",
            partial(time_assignment_check, name),
            "the limit",
            lambda: MAX_SECONDS,
            1,
        )
