"""A study's output is the same for any number of processes, on a cluster, and after SIGKILL."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
from oracles import EXTENDED

from mrftext.experiments import executors, list_presets, load_study, run_study

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="kills process groups")]

REPLICATE_COUNT = 60
SPECIFICATION = f"""
replicates = {REPLICATE_COUNT}
model = "ising"
shape = [64, 64]
boundary = "torus"
fields = [1, 8, 128]
scored_fields = 2
settings = [{{ parameters.beta = 0.78 }}]
"""


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("specification") / "study.toml"
    path.write_text(SPECIFICATION)
    return path


@pytest.fixture(scope="module")
def expected_files(study_path, tmp_path_factory):
    return read_output_files(run_study(study_path, tmp_path_factory.mktemp("serial"), workers=1).folder)


def read_output_files(directory):
    """Return the contents of every file, by name, except those that contain timings."""
    paths = [*directory.glob("*"), *directory.glob("figures/*")]
    return {path.name: path.read_bytes() for path in paths if path.is_file() and path.name != "timings.csv"}


def count_saved_replicates(directory):
    return len(list(directory.glob("replicates/*.npz")))


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def start_python_process(*arguments):
    """Run Python in a new process group, and send SIGKILL to that group on exit."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_output_is_independent_of_worker_count(study_path, expected_files, tmp_path):
    assert read_output_files(run_study(study_path, tmp_path, workers=2).folder) == expected_files


def test_study_resumes_after_sigkill_at_each_stage(study_path, expected_files, tmp_path):
    script = "import sys, mrftext.experiments as e; e.run_study(*sys.argv[1:], workers=2)"
    for kill_condition in (
        (tmp_path / "study.json").exists,
        lambda: count_saved_replicates(tmp_path) >= 20,
        (tmp_path / "estimates.csv").exists,
    ):
        with start_python_process("-c", script, study_path, tmp_path) as process:
            wait_until(kill_condition)
        assert process.returncode == -signal.SIGKILL
        assert not (tmp_path / "report.html").exists()
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("replicates/*.npz")}
    assert read_output_files(run_study(study_path, tmp_path, workers=1).folder) == expected_files
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("replicates/*")} == modification_times


def test_cluster_output_is_unchanged_by_worker_failure(study_path, expected_files, tmp_path):
    distributed = pytest.importorskip("distributed")
    output_directory = tmp_path / "out"
    scheduler_file = tmp_path / "scheduler.json"
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options += ["--scheduler-file", scheduler_file]
    scheduler_command = ["-m", "distributed.cli.dask_scheduler", "--port", 0, *options]
    worker_command = ["-m", "distributed.cli.dask_worker", "--nthreads", 1, "--no-nanny"]
    worker_command += ["--local-directory", tmp_path, *options]
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.enter_context(start_python_process(*scheduler_command))
        workers = [stack.enter_context(start_python_process(*worker_command)) for _ in range(2)]
        client = stack.enter_context(
            distributed.Client(scheduler_file=str(scheduler_file), timeout=60, set_as_default=False)
        )
        client.wait_for_workers(2, timeout=60)
        future = pool.submit(run_study, study_path, output_directory, scheduler=client.scheduler.address)

        def is_in_progress():
            return count_saved_replicates(output_directory) >= 10 and all(client.processing().values())

        wait_until(lambda: future.done() or is_in_progress())
        workers[0].kill()
        assert count_saved_replicates(output_directory) < REPLICATE_COUNT
        assert read_output_files(future.result(timeout=120).folder) == expected_files
        assert len(client.nthreads()) == 1


def test_unreachable_or_malformed_scheduler_address_raises(study_path, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # reserves a port, but does not listen
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(OSError, match=f"cannot connect to a Dask scheduler at {address}"):
            run_study(study_path, tmp_path, scheduler=address)
    for malformed_address in ("127.0.0.1", "tcp://127.0.0.1:abc", "tcp://127.0.0.1:99999"):
        with pytest.raises(ValueError, match="scheduler must be an address"):
            run_study(study_path, tmp_path, scheduler=malformed_address)


def test_scheduler_without_dask_raises_with_install_command(study_path, tmp_path):
    script = (
        "import sys\n"
        "sys.modules['distributed'] = None\n"
        "from mrftext.experiments import run_study\n"
        "run_study(*sys.argv[1:], scheduler='unused')"
    )
    process = subprocess.run([sys.executable, "-c", script, study_path, tmp_path], capture_output=True)
    assert b"OSError: scheduler requires Dask; install it with: pip install" in process.stderr


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=EXTENDED * (name == "thesis")) for name in list_presets()]
)
def test_preset_runs_and_recovers_true_parameters(name, tmp_path):
    results = run_study(name, tmp_path, replicates=2)
    assert len(results.claims) == len(load_study(name).claims)
    estimates = results.estimates[results.estimates["fields"] == results.estimates["fields"].max()]
    assert (estimates["status"] == "ok").all()
    rows = estimates.merge(results.summary[["setting", "estimator", "fields", "parameter", "bound"]])
    assert (abs(rows["estimate"] - rows["truth"]) < 20 * rows["bound"]).all()
