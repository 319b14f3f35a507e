"""The worker process that runs a submission: its resource limits and its termination."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from course_example import (
    ASSIGNMENT_SOURCE,
    BUSY_LOOP_CODE,
    CORRECT_SUBMISSION,
    LARGE_ALLOCATION_CODE,
    LIMITS,
    OUTPUT_FLOOD_CODE,
    SLEEP_CODE,
    inject_fault,
    load_pairs_assignment,
)

from mrftext.course import Limits, check, marking

slow = pytest.mark.slow
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups and resource limits")
SLEEP_COMMAND = [sys.executable, "-S", "-c", SLEEP_CODE]


@pytest.fixture
def compute_hints(tmp_path):
    """A function that marks a submission in a worker process, and returns the hint for each part."""

    def compute_hints(text, seed=1):
        (tmp_path / "work.py").write_text(text, encoding="utf-8")
        return [
            mark.hint
            for mark in check(load_pairs_assignment(), tmp_path / "work.py", seed=seed, limits=LIMITS).marks
        ]

    return compute_hints


def wait_until(condition, timeout_seconds=30):
    """Poll `condition`, and return whether it became true within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        if condition():
            return True
        time.sleep(0.05)
    return False


def has_exited(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("fault", "expected_hint"),
    [
        pytest.param(BUSY_LOOP_CODE, "time limit of 3 s", marks=slow),
        pytest.param(SLEEP_CODE, "time limit of 3 s", marks=slow),
        pytest.param(OUTPUT_FLOOD_CODE, "time limit of 3 s", marks=slow),
        (LARGE_ALLOCATION_CODE, "more than 300 MB"),
        ("import os\nos._exit(0)", "exited or crashed"),
        pytest.param("import os\nos.abort()", "exited or crashed", marks=slow),
        pytest.param("input('beta? ')", "Standard input is closed", marks=slow),
        pytest.param("np.empty(2**55)", "too much memory", marks=slow),
    ],
    ids=["busy-loop", "sleep", "output-flood", "memory-limit", "exit", "abort", "input", "memory-error"],
)
def test_limit_or_crash_fails_only_its_part(fault, expected_hint, compute_hints, capfd):
    first, second, third = compute_hints(inject_fault(fault))
    assert first == third == ""
    assert expected_hint in second
    assert capfd.readouterr() == ("", "")


@slow
def test_memory_limit_includes_child_processes(compute_hints):
    child_code = f"import numpy as np\n{LARGE_ALLOCATION_CODE}"
    fault = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {child_code!r}])"
    assert "more than 300 MB" in compute_hints(inject_fault(fault))[1]


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems may ignore these limits")
def test_worker_sets_operating_system_limits(compute_hints):
    fault = "import resource as r\n"
    fault += "raise Exception([r.getrlimit(k)[1] for k in (r.RLIMIT_DATA, r.RLIMIT_FSIZE, r.RLIMIT_CPU)])"
    assert str([1624 << 20, 256 << 20, 69]) in compute_hints(inject_fault(fault))[1]


def test_mistake_is_penalised_once_and_reproducible_by_seed(compute_hints):
    double_counting_submission = CORRECT_SUBMISSION.replace("return np.sum", "return 2 * np.sum").replace(
        "+ np.sum", "+ 2 * np.sum"
    )
    first, second, third = compute_hints(double_counting_submission)
    assert first.startswith("Each pair is counted twice.")
    assert second == third == ""
    assert (
        compute_hints(double_counting_submission)[0]
        == first
        != compute_hints(double_counting_submission, seed=2)[0]
    )


def test_submission_imports_local_module_and_leaves_directory_unchanged(compute_hints, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(inject_fault("np.save('scratch', x)"), encoding="utf-8")
    (tmp_path / "random.py").write_text("raise ImportError")
    assert compute_hints("from mine import *") == ["", "", ""]
    assert {path.name for path in tmp_path.iterdir()} == {"mine.py", "random.py", "work.py"}


@pytest.mark.parametrize("final_statement", ["pass", pytest.param("os._exit(0)", marks=[posix_only, slow])])
def test_check_kills_only_descendants_of_worker(final_statement, compute_hints, tmp_path):
    fault = f"import os, pathlib, subprocess\npid = subprocess.Popen({SLEEP_COMMAND}).pid\n"
    fault += f"pathlib.Path({str(tmp_path / 'pid')!r}).write_text(str(pid))\n{final_statement}"
    with subprocess.Popen(SLEEP_COMMAND) as unrelated_process:
        try:
            compute_hints(inject_fault(fault))
            assert wait_until(lambda: has_exited(int((tmp_path / "pid").read_text())))
            assert unrelated_process.poll() is None
        finally:
            unrelated_process.kill()


@posix_only
@slow
def test_process_group_is_signalled_before_worker_is_reaped(compute_hints, monkeypatch):
    parent_pids = []
    killpg = os.killpg

    def record_killpg(group_id, signal):
        parent_pids.append(psutil.Process(group_id).ppid())
        killpg(group_id, signal)

    monkeypatch.setattr(os, "killpg", record_killpg)
    compute_hints(inject_fault("import os\nos._exit(0)"))
    assert parent_pids == [os.getpid()] * 2


@slow
def test_worker_exits_when_parent_is_killed(tmp_path):
    pid_path = tmp_path / "pid"
    fault = f"import os, pathlib\npathlib.Path({str(pid_path)!r}).write_text(str(os.getpid()))\n{SLEEP_CODE}"
    (tmp_path / "work.py").write_text(inject_fault(fault), encoding="utf-8")
    (tmp_path / "pairs.py").write_text(ASSIGNMENT_SOURCE, encoding="utf-8")
    command = [sys.executable, "-m", "mrftext", "exercise", "check", "work.py", "--assignment", "pairs.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        has_started = wait_until(lambda: pid_path.exists() and pid_path.read_text())
        process.kill()
    assert has_started
    assert wait_until(lambda: has_exited(int(pid_path.read_text())))


def test_worker_startup_failure_raises(compute_hints, monkeypatch, tmp_path):
    monkeypatch.setitem(marking._WORKER_ENVIRONMENT, "PYTHONHOME", str(tmp_path))
    with pytest.raises(ChildProcessError, match="did not start"):
        compute_hints(CORRECT_SUBMISSION)


@pytest.mark.parametrize("limits", [{"seconds": 0}, {"seconds": float("nan")}, {"megabytes": 10}])
def test_limits_rejects_invalid_values(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        Limits(**limits)
