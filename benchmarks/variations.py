"""Inputs other than the square torus: other shapes, small stacks, regions, graphs and larger sizes.

Each run creates a new model, so the time includes set-up. Every model is the Ising model at beta 0.6.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from fitting import time_logistic_regression
from harness import Benchmark, measure_seconds, time_mcising_sweep

import mrftext as mrf

#: A change of shape, boundary or size may cost 1.5 times as much per site.
MIN_RELATIVE_SPEED = 0.67
SWEEP_COUNT = 500
SERIAL_OPTIONS = {"rng": 1, "workers": 1}

type Workload = Callable[[mrf.Model, np.ndarray], object]


@dataclass
class Case:
    """A lattice or graph, the number of fields in a stack, and an optional site-wise external field."""

    name: str
    sites: mrf.Lattice | mrf.Graph
    field_count: int = 1
    external_field: np.ndarray | None = None

    def create_model(self) -> mrf.Model:
        """Return a new model, whose caches are empty."""
        model = mrf.Ising(self.sites, 0.6)
        return model if self.external_field is None else model.with_field(self.external_field)

    @cached_property
    def fields(self) -> np.ndarray:
        """Approximate draws, from 20 Gibbs sweeps."""
        start = np.random.default_rng(1).integers(2, size=(self.field_count, *self.sites.shape))
        return mrf.gibbs(self.create_model(), start, 20, rng=1)

    def time_workload(self, workload: Workload, site_count: int | None = None) -> float:
        """Return the time of `workload`, scaled linearly to `site_count` sites if that is given."""
        x = self.fields
        seconds = measure_seconds(lambda: workload(self.create_model(), x))
        return seconds * (site_count or self.sites.size) / self.sites.size


def create_lattice_case(
    row_count: int, column_count: int, boundary: str = "free", field_count: int = 1
) -> Case:
    """Return a full rectangular lattice."""
    lattice = mrf.Lattice((row_count, column_count), boundary)
    return Case(f"{row_count}×{column_count} {boundary}", lattice, field_count)


def create_disc_case(diameter: int) -> Case:
    """Return a circular region."""
    shape = (diameter, diameter)
    region = np.hypot(*(np.indices(shape) - (diameter - 1) / 2)) < diameter / 2
    return Case(f"a disc {diameter} across", mrf.Lattice(shape, region=region))


def create_external_field_case(side: int) -> Case:
    """Return a lattice with an independent normal external field at every site."""
    external_field = np.random.default_rng(2).normal(size=(side, side))
    return Case(f"{side}² with a site-wise field", mrf.Lattice((side, side)), external_field=external_field)


def create_graph_case(site_count: int, field_count: int = 1) -> Case:
    """Return a random geometric graph of mean degree 4."""
    points = np.random.default_rng(3).random((site_count, 2))
    graph = mrf.Graph.from_coordinates(points, np.sqrt(4 / np.pi / site_count))
    return Case(f"a graph of {site_count:,} random points", graph, field_count)


WORKLOADS: dict[str, Workload] = {
    "Gibbs": lambda model, x: mrf.gibbs(model, x, SWEEP_COUNT, **SERIAL_OPTIONS),
    "Short Gibbs run": lambda model, x: mrf.gibbs(model, x, 50, **SERIAL_OPTIONS),
    "Swendsen–Wang": lambda model, x: mrf.swendsen_wang(model, x, SWEEP_COUNT, **SERIAL_OPTIONS),
    "Exact draws": lambda model, x: mrf.sample(model, len(x), **SERIAL_OPTIONS),
    "MPLE": lambda model, x: mrf.mple(model, x),
    "3×3 MGPLE": lambda model, x: mrf.mgple(model, x, 3),
    "Exact log Z": lambda model, _: mrf.log_partition(model),
    "Most probable field": lambda model, _: mrf.most_probable(model),
}


def create_per_site_benchmark(name: str, case: Case, baseline_case: Case) -> Benchmark:
    """Compare the time per site of `case` with that of `baseline_case`."""
    return Benchmark(
        f"{name}, {case.name}" + f", a stack of {case.field_count}" * (case.field_count > 1),
        partial(case.time_workload, WORKLOADS[name]),
        f"{baseline_case.name}, site for site",
        partial(baseline_case.time_workload, WORKLOADS[name], case.sites.size),
        MIN_RELATIVE_SPEED,
    )


def create_stack_benchmark(name: str, case: Case) -> Benchmark:
    """Compare one call on a stack with one call for each of its fields, on the same model."""
    return Benchmark(
        f"{name}, {case.name}, a stack of {case.field_count}",
        partial(case.time_workload, WORKLOADS[name]),
        "one by one",
        partial(case.time_workload, lambda model, x: [WORKLOADS[name](model, field[None]) for field in x]),
        1,
    )


def create_chain_benchmark(name: str, case: Case, mcising_algorithm: str = "metropolis") -> Benchmark:
    """Compare the time per site of a chain with that of mcising on its torus."""
    equivalent_sweep_count = SWEEP_COUNT * case.sites.size / 64**2
    return Benchmark(
        f"{name}, {case.name}",
        partial(case.time_workload, WORKLOADS[name]),
        "mcising, torus",
        lambda: equivalent_sweep_count * time_mcising_sweep(64, mcising_algorithm),
        1,
    )


def create_fit_benchmark(case: Case, missing_fraction: float = 0) -> Benchmark:
    """Compare the pseudo-likelihood fit with scikit-learn's, which receives a precomputed design matrix."""
    x = case.fields[0]
    if missing_fraction:
        x = np.where(np.random.default_rng(4).random(x.shape) < missing_fraction, np.nan, x)
    return Benchmark(
        f"MPLE, {case.name}" + f", {missing_fraction:.0%} missing" * (missing_fraction > 0),
        partial(case.time_workload, lambda model, _: mrf.mple(model, x)),
        "scikit-learn's MPLE",
        lambda: time_logistic_regression(case.create_model(), x),
        1,
    )


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    small_torus = create_lattice_case(64, 64, "torus")
    large_torus = create_lattice_case(512, 512, "torus")
    yield create_per_site_benchmark("Gibbs", create_lattice_case(65, 65, "torus"), small_torus)
    yield create_per_site_benchmark("Gibbs", create_lattice_case(124, 33), small_torus)
    yield create_per_site_benchmark("Gibbs", create_lattice_case(1365, 3), small_torus)
    yield create_per_site_benchmark("Swendsen–Wang", create_lattice_case(63, 65), small_torus)
    torus_stack = create_lattice_case(64, 64, "torus", 256)
    yield create_per_site_benchmark("Exact draws", create_lattice_case(65, 65, "torus", 256), torus_stack)
    yield create_per_site_benchmark("MPLE", create_lattice_case(7943, 33), large_torus)
    yield create_per_site_benchmark("3×3 MGPLE", create_lattice_case(511, 513), large_torus)
    yield create_per_site_benchmark("Exact log Z", create_lattice_case(14, 179), create_lattice_case(179, 14))

    yield create_stack_benchmark("Short Gibbs run", create_lattice_case(64, 64, field_count=3))
    yield create_stack_benchmark("Short Gibbs run", create_lattice_case(64, 64, field_count=65))
    yield create_stack_benchmark("Exact draws", create_lattice_case(64, 64, field_count=3))
    yield create_stack_benchmark("Short Gibbs run", create_graph_case(4096, field_count=65))

    for case in (create_disc_case(72), create_external_field_case(64), create_graph_case(4096)):
        yield create_chain_benchmark("Gibbs", case)
    yield create_chain_benchmark("Swendsen–Wang", create_graph_case(4096), "swendsen_wang")
    yield create_fit_benchmark(create_disc_case(512), missing_fraction=0.03)
    yield create_fit_benchmark(create_external_field_case(512))
    yield create_fit_benchmark(create_graph_case(2**18))

    for name in ("Short Gibbs run", "Exact draws"):
        yield create_per_site_benchmark(name, create_lattice_case(640, 640), create_lattice_case(202, 202))
    for name in ("3×3 MGPLE", "Most probable field"):
        yield create_per_site_benchmark(
            name, create_external_field_case(640), create_external_field_case(202)
        )
