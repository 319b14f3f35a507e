"""Mark one file, in a separate process with limits on time and memory. This is not a sandbox."""

import copy
import json
import os
import pickle
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mrftext._arguments import validate_finite_number, validate_integer
from mrftext.course.assignment import Assignment
from mrftext.course.submission import validate_submission_path

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MPLBACKEND": "Agg",
    "PYTHONHASHSEED": "0",
    "PYTHONBREAKPOINT": "0",
    "PYTHONUTF8": "1",
}
#: The wall-clock limit as a multiple of the CPU time limit, so that a loaded machine does not lower a mark.
_WALL_CLOCK_TIMEOUT_FACTOR = 4
_STARTUP_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Limits:
    """The limits on a submission's CPU time and memory.

    Parameters
    ----------
    seconds : float
        The CPU time for each part. The wall-clock limit is four times as long.
    megabytes : int
        The resident memory of the submission and its child processes. At least 256.
    """

    seconds: float = 15
    megabytes: int = 2048

    def __post_init__(self) -> None:
        validate_integer("megabytes", self.megabytes, 256)
        if validate_finite_number("seconds", self.seconds) <= 0:
            raise ValueError(f"seconds must be positive, not {self.seconds}")


@dataclass(frozen=True)
class Mark:
    """The result of checking one part.

    Parameters
    ----------
    part : str
        The name of the part.
    points : int
        The maximum score.
    hint : str
        Why the part failed, or an empty string if it passed.
    """

    part: str
    points: int
    hint: str

    @property
    def score(self) -> int:
        """The points awarded: all or none."""
        return 0 if self.hint else self.points


@dataclass(frozen=True)
class Report:
    """The marks for one file.

    Parameters
    ----------
    marks : tuple of Mark
        One for each part, in order, with the attributes ``part``, ``points``, ``score`` and ``hint``.
    seed : int
        The seed that reproduces the marks.
    """

    marks: tuple[Mark, ...]
    seed: int

    @property
    def score(self) -> int:
        """The total of the points awarded."""
        return sum(mark.score for mark in self.marks)

    @property
    def points(self) -> int:
        """The maximum score."""
        return sum(mark.points for mark in self.marks)


def check(
    assignment: Assignment,
    path: str | os.PathLike[str],
    *,
    seed: int | None = None,
    limits: Limits | None = None,
) -> Report:
    """Mark a script or a notebook.

    Parameters
    ----------
    assignment : Assignment
        The assignment whose checks are run.
    path : str or path
        The student's ``.py`` or ``.ipynb`` file.
    seed : int, optional
        Determines the inputs of the checks. By default, a new random seed.
    limits : Limits, optional
        By default, ``Limits()``.

    Returns
    -------
    Report

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from mrftext.course import check, load_assignment
    >>> assignment = load_assignment("enumeration")
    >>> with TemporaryDirectory() as directory:
    ...     assignment.write(f"{directory}/work.py")
    ...     check(assignment, f"{directory}/work.py").marks[0]
    Mark(part='all_fields', points=2, hint='Not attempted yet.')
    """
    path = Path(path)
    seed = choose_seed(seed)
    validate_submission_path(path)
    hints: list[str] = []
    while len(hints) < len(assignment.parts):  # if a part terminates its worker, the next part gets a new one
        hints += _run_worker(assignment, path.absolute(), seed, hints, limits or Limits())
    marks = tuple(Mark(part.name, part.points, hint) for part, hint in zip(assignment.parts, hints))
    return Report(marks, seed)


def choose_seed(seed: int | None) -> int:
    """Return `seed`, or if it is None a random seed of at most nine digits, which is easy to type."""
    return secrets.randbelow(10**9) if seed is None else validate_integer("seed", seed)


def _run_worker(
    assignment: Assignment, path: Path, seed: int, previous_hints: list[str], limits: Limits
) -> list[str]:
    """Start a worker on the parts after `previous_hints`, and return the hints for those that it reaches."""
    with tempfile.TemporaryDirectory(prefix="mrftext-", ignore_cleanup_errors=True) as directory_name:
        job_directory = Path(directory_name)
        # copy.replace omits the cached properties, which cannot be pickled.
        job = (copy.replace(assignment), path, seed, previous_hints, limits, os.getpid())
        (job_directory / "job").write_bytes(pickle.dumps(job))
        (job_directory / "hints").touch()
        (job_directory / "work").mkdir()
        worker = psutil.Popen(
            [sys.executable, "-B", "-P", "-m", "mrftext.course.worker", directory_name],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            cwd=job_directory / "work", env=os.environ | _WORKER_ENVIRONMENT, start_new_session=True,
        )  # fmt: skip
        process_tree: set[psutil.Process] = {worker}
        expected_hint_count = len(assignment.parts) - len(previous_hints)
        try:
            return _monitor_worker(worker, process_tree, job_directory / "hints", expected_hint_count, limits)
        finally:
            _kill_process_tree(worker, process_tree)


def _kill_process_tree(worker: psutil.Popen, process_tree: set[psutil.Process]) -> None:
    """Kill `worker` and its descendants, and no other process.

    The worker leads its own process group, whose ID cannot be reused until the worker is reaped. psutil
    compares creation times, so it does not signal another process that has reused a PID.
    """
    _add_descendants(worker, process_tree)
    if sys.platform != "win32" and worker.is_running():
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.pid, signal.SIGKILL)
    for process in process_tree:
        with suppress(psutil.Error):
            process.kill()
    worker.wait()


def _has_exited(worker: psutil.Popen) -> bool:
    if sys.platform == "win32":
        return worker.poll() is not None
    return not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE  # poll() would release the PID


def _monitor_worker(
    worker: psutil.Popen,
    process_tree: set[psutil.Process],
    hints_path: Path,
    expected_hint_count: int,
    limits: Limits,
) -> list[str]:
    """Poll until `worker` finishes, exits or exceeds `limits`, and return the hints up to that part."""
    line_count = 0
    start_time = time.monotonic()
    start_cpu_seconds = 0.0
    while True:
        has_exited = _has_exited(worker)
        _add_descendants(worker, process_tree)
        cpu_seconds, megabytes = _measure_usage(process_tree)
        lines = hints_path.read_bytes().split(b"\n")[:-1]
        hints = [json.loads(line) for line in lines[1:]]
        if len(hints) >= expected_hint_count:
            return hints
        if len(lines) > line_count:  # a new part has started
            line_count = len(lines)
            start_time = time.monotonic()
            start_cpu_seconds = cpu_seconds
        elapsed_seconds = time.monotonic() - start_time
        part_seconds = max(cpu_seconds - start_cpu_seconds, elapsed_seconds / _WALL_CLOCK_TIMEOUT_FACTOR)
        if not lines:
            if has_exited or elapsed_seconds > _STARTUP_TIMEOUT_SECONDS:
                raise ChildProcessError("the marking process did not start; is mrftext installed?")
        elif has_exited:
            return [*hints, "Python exited or crashed during this part."]
        elif megabytes > limits.megabytes:
            return [*hints, f"Stopped for using more than {limits.megabytes} MB of memory."]
        elif part_seconds > limits.seconds:
            advice = "Look for an infinite loop, or a global variable that an experiment sets."
            return [*hints, f"Stopped at the time limit of {limits.seconds:g} s. {advice}"]
        time.sleep(_POLL_INTERVAL_SECONDS)


def _add_descendants(worker: psutil.Popen, process_tree: set[psutil.Process]) -> None:
    with suppress(psutil.Error):
        process_tree.update(worker.children(recursive=True))


def _measure_usage(process_tree: set[psutil.Process]) -> tuple[float, float]:
    """Return the total CPU time of `process_tree` in seconds, and its resident memory in megabytes."""
    cpu_seconds = 0.0
    resident_bytes = 0
    for process in process_tree:
        with suppress(psutil.Error):
            if process.is_running():  # false if another process has reused the PID
                cpu_seconds += sum(process.cpu_times()[:2])
                resident_bytes += process.memory_info().rss
    return cpu_seconds, resident_bytes / 2**20
