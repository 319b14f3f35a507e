"""Execute tasks on the local cores with joblib, or on a Dask cluster.

Both executors yield results in order of completion, each with the index of its task. Workers never access
the output directory, so they need no shared file system, and a terminated worker leaves no partial file.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

lazy from distributed import Client, KilledWorker, as_completed
lazy from distributed.comm import get_address_host_port
lazy from joblib import Parallel, delayed

from mrftext._parallel import count_available_cores

type Executor = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]

CONNECT_TIMEOUT_SECONDS = 10
_RESUME_ADVICE = "the finished replicates are saved, so run the study again to resume"


@contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Yield an executor, which maps a function over tasks with at most `workers` running concurrently."""
    if scheduler is None:
        yield partial(run_local_tasks, workers=workers)
        return
    with _connect_client(scheduler) as client:
        yield partial(_run_cluster_tasks, client=client, workers=workers)


def run_local_tasks(
    function: Callable[[Any], Any], tasks: Sequence[Any], workers: int | None
) -> Iterator[tuple[int, Any]]:
    """Yield the index and the result of each task. Several workers run in separate processes."""
    core_count = count_available_cores()
    process_count = 1 if len(tasks) < 2 else min(workers or core_count, max(len(tasks), core_count))
    pool = Parallel(process_count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    try:
        yield from pool(delayed(_run_indexed_task)(function, *pair) for pair in enumerate(tasks))
    except BrokenExecutor as error:
        raise OSError(f"a worker process terminated, possibly out of memory; {_RESUME_ADVICE}") from error


def _connect_client(scheduler: str) -> Client:
    """Return a Dask client that is connected to the address `scheduler`."""
    try:
        # A client with a malformed address hangs when it closes, so validate the address first.
        _, port = get_address_host_port(scheduler)  # the first use of a lazy import of Dask
        if not 0 < port < 2**16:
            raise ValueError(f"port {port} is out of range")
    except ImportError as error:
        raise OSError("scheduler requires Dask; install it with: pip install 'mrftext[cluster]'") from error
    except ValueError as error:
        message = f"scheduler must be an address such as tcp://127.0.0.1:8786, not {scheduler!r}"
        raise ValueError(message) from error
    try:
        return Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(f"cannot connect to a Dask scheduler at {scheduler}") from error


def _run_cluster_tasks(
    function: Callable[[Any], Any], tasks: Sequence[Any], client: Client, workers: int | None
) -> Iterator[tuple[int, Any]]:
    """Yield the index and the result of each task. The scheduler reassigns the tasks of a failed worker."""
    submissions = (client.submit(_run_indexed_task, function, *pair, pure=False) for pair in enumerate(tasks))
    futures = as_completed(list(islice(submissions, workers)), loop=client.loop)
    try:
        for future in futures:
            yield future.result()
            futures.update(list(islice(submissions, 1)))
    except KilledWorker as error:
        message = f"several workers terminated during the same task, possibly out of memory; {_RESUME_ADVICE}"
        raise OSError(message) from error
    except CancelledError as error:
        raise OSError(f"the connection to the scheduler was lost; {_RESUME_ADVICE}") from error


def _run_indexed_task(function: Callable[[Any], Any], index: int, task: Any) -> tuple[int, Any]:
    return index, function(task)
