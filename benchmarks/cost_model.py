"""Print the times that the cost models predict beside measured CPU times, on one core.

Usage: python benchmarks/cost_model.py

The constants are in ``mrftext/recursions/cost_model.py`` and ``mrftext/simulation/cost_model.py``. A ratio
above 1 means that the prediction is too low. A factor that is common to all rows is the speed of the machine;
a difference between rows can make a dispatcher select the slower method.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from harness import measure_seconds, print_header, print_row
from sampling import SISIM_THETA, create_torus_model
from threadpoolctl import threadpool_limits
from variations import create_graph_case

import mrftext as mrf
from mrftext._parallel import Job
from mrftext.recursions.backend import BackendOptions, InferenceBackend, MomentRequest
from mrftext.recursions.dispatch import BACKENDS
from mrftext.simulation.kernels.base import Kernel
from mrftext.simulation.kernels.random_cluster import RandomClusterKernel, create_random_cluster_kernel
from mrftext.simulation.kernels.selection import select_kernel

type ModelFactory = Callable[[], mrf.Model]

#: A back end with a larger finite prediction is not timed.
MAX_TIMED_COST_NS = 2e9
#: Each timed call runs sweeps of about this total cost, so that the overhead of the call is negligible.
SWEEP_BATCH_COST_NS = 1e7
TIME_COLUMN_NAMES = ["Predicted (ms)", "Measured (ms)", "Measured / predicted"]

#: A title, a factory, and whether the request includes the mean and covariance of the statistics.
BACKEND_CASES: list[tuple[str, ModelFactory, bool]] = [
    ("Ising 0.6, 8×500", partial(mrf.Ising, (8, 500), 0.6), False),
    ("Ising 0.6, 14×100", partial(mrf.Ising, (14, 100), 0.6), False),
    ("Ising 0.6, 20×20", partial(mrf.Ising, (20, 20), 0.6), False),
    ("Ising 0.6, 50×50", partial(mrf.Ising, (50, 50), 0.6), False),
    ("Ising 0.4, 9×9 torus", partial(create_torus_model, 9, 0.4), False),
    ("Extended Ising, 16×16, with moments", partial(mrf.ExtendedIsing, (16, 16), 0.1, 0.5, 0.7), True),
]
KERNEL_CASES: list[tuple[str, ModelFactory]] = [
    ("Ising 0.6, 64×64 torus", partial(create_torus_model, 64, 0.6)),
    ("Ising 0.6, 256×256", partial(mrf.Ising, (256, 256), 0.6)),
    ("Ising 0.6, 500×8", partial(mrf.Ising, (500, 8), 0.6)),
    ("Sisim, 64×64 torus", partial(mrf.Sisim, mrf.Lattice((64, 64), "torus"), SISIM_THETA)),
    ("Ising 0.6, a graph of 4,096 sites", lambda: create_graph_case(4096).create_model()),
]


def format_times(predicted_ns: float, measured_seconds: float) -> list[str]:
    """Return the cells of `TIME_COLUMN_NAMES`. A prediction of 0 or infinity has no ratio."""
    predicted = f"{predicted_ns / 1e6:.3g}" if math.isfinite(predicted_ns) else "not predicted"
    ratio = f"{measured_seconds * 1e9 / predicted_ns:.2f}" if 0 < predicted_ns < math.inf else ""
    return [predicted, f"{measured_seconds * 1e3:.3g}", ratio]


def create_request(create_model: ModelFactory, has_moments: bool) -> MomentRequest:
    """Return a request for a new model, so that no cached schedule or result is reused."""
    model = create_model()
    return MomentRequest.from_polynomial(model.polynomial, model.gradient if has_moments else ())


def compare_backend(backend_class: type[InferenceBackend], factory: Callable[[], MomentRequest]) -> list[str]:
    """Return the cells of `TIME_COLUMN_NAMES` for the requests that `factory` creates."""
    try:
        predicted_ns = backend_class(BackendOptions()).estimate_cost(factory())
        if MAX_TIMED_COST_NS < predicted_ns < math.inf:
            return [f"{predicted_ns / 1e6:.3g}", "not timed", ""]
        seconds = measure_seconds(lambda: backend_class(BackendOptions()).compute_moments(factory()))
    except mrf.InfeasibleError:
        return ["infeasible", "", ""]
    return format_times(predicted_ns, seconds)


def print_backend_table() -> None:
    """Print a row for each case and each deterministic back end that applies to it."""
    print_header("Deterministic back ends: one request", ["Model", "Back end", *TIME_COLUMN_NAMES])
    for title, create_model, has_moments in BACKEND_CASES:
        factory = partial(create_request, create_model, has_moments)
        for backend_class in BACKENDS:
            if backend_class(BackendOptions()).is_applicable(factory()):
                print_row([title, backend_class.name, *compare_backend(backend_class, factory)])


def iterate_kernels(model: mrf.Model) -> Iterator[Kernel]:
    """Yield each distinct kernel that a sampler may select for the pairwise `model`."""
    polynomial = model.polynomial
    yield from dict.fromkeys(select_kernel(polynomial, field_count) for field_count in (1, 64))
    yield select_kernel(polynomial, 1, "metropolis")
    yield select_kernel(polynomial, 1, "swendsen-wang")
    if (random_cluster_kernel := create_random_cluster_kernel(polynomial)) is not None:
        yield random_cluster_kernel


def time_sweep(kernel: Kernel, model: mrf.Model) -> float:
    """Return the time of one sweep of one chain of one unit, which ``sweep_cost_ns`` predicts."""
    rng = np.random.default_rng(1)
    if isinstance(kernel, RandomClusterKernel):
        states = kernel.create_bounding_chains(1)  # it cannot start from a field
    else:
        fields = rng.integers(2, size=(kernel.fields_per_unit, *model.sites.shape), dtype=np.int8)
        states = kernel.pack_fields(fields)
    keys = rng.integers(2**64, size=1, dtype=np.uint64)
    sweep_count = math.ceil(SWEEP_BATCH_COST_NS / kernel.sweep_cost_ns)
    start_times = itertools.count(0, sweep_count)

    def run_batch() -> None:
        start_time = next(start_times)  # a repeated time would replay the same random numbers
        kernel.run_sweeps(states, keys, start_time, start_time + sweep_count, Job())

    return measure_seconds(run_batch) / sweep_count / states.shape[1]


def print_kernel_table() -> None:
    """Print a row for each case and each of its kernels."""
    print_header("Simulation kernels: one sweep", ["Model", "Kernel", "Fields", *TIME_COLUMN_NAMES])
    for title, create_model in KERNEL_CASES:
        model = create_model()
        for kernel in iterate_kernels(model):
            times = format_times(kernel.sweep_cost_ns, time_sweep(kernel, model))
            print_row([title, type(kernel).__name__, str(kernel.fields_per_unit), *times])


if __name__ == "__main__":
    with threadpool_limits(1):
        print_backend_table()
        print_kernel_table()
