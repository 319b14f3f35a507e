"""Chains and exact draws. Each run creates a new model, so the time includes set-up and pilot runs."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Benchmark, measure_seconds, time_mcising_sweep

import mrftext as mrf

SISIM_THETA = (0.6, -0.7, 0.1, -0.5, 0.05, -0.2, 0.08, 0.03, -0.04, 0.15, -0.06, 0.02, 0.07)


def create_torus_model(side: int, beta: float) -> mrf.Ising:
    """Return the Ising model on a torus."""
    return mrf.Ising(mrf.Lattice((side, side), "torus"), beta)


def create_chain_benchmark(
    name: str, side: int, field_count: int, sweep_count: int, target_speedup: float
) -> Benchmark:
    """Compare Gibbs or Swendsen–Wang sweeps with mcising's."""
    start = mrf.swendsen_wang(create_torus_model(side, 0.8), np.zeros((field_count, side, side)), 20, rng=1)
    run_chains = mrf.gibbs if name == "Gibbs" else mrf.swendsen_wang
    mcising_algorithm = "metropolis" if name == "Gibbs" else "swendsen_wang"
    return Benchmark(
        f"{name}, {sweep_count:,} sweeps of {field_count} × {side}²",
        lambda: measure_seconds(
            lambda: run_chains(create_torus_model(side, 0.8), start, sweep_count, rng=1, workers=1)
        ),
        "mcising",
        lambda: field_count * sweep_count * time_mcising_sweep(side, mcising_algorithm),
        target_speedup,
    )


def time_exact_draw(side: int, beta: float, draw_count: int, call_count: int) -> float:
    """Return the mean time per draw, over `call_count` independent calls of `draw_count` draws."""
    rng = np.random.default_rng(1)

    def sample_batches() -> None:
        for _ in range(call_count):
            mrf.sample(create_torus_model(side, beta), draw_count, rng=rng, workers=1)

    return measure_seconds(sample_batches) / draw_count / call_count


def time_parallel_draws(beta: float, draw_count: int, workers: int) -> float:
    """Return the wall-clock time of `draw_count` exact draws on the 64×64 torus."""
    return measure_seconds(
        lambda: mrf.sample(create_torus_model(64, beta), draw_count, rng=1, workers=workers), time.time
    )


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    yield create_chain_benchmark("Gibbs", 64, 256, 1000, 15)
    yield create_chain_benchmark("Gibbs", 64, 1, 2000, 3)
    yield create_chain_benchmark("Gibbs", 1024, 1, 50, 3)
    lattice = mrf.Lattice((64, 64), "torus")
    start = np.zeros((64, 64))
    yield Benchmark(
        "Gibbs with 24 neighbours, 2,000 sweeps of 64²",
        lambda: measure_seconds(lambda: mrf.gibbs(mrf.Sisim(lattice, SISIM_THETA), start, 2000, rng=1)),
        "mcising, 4 neighbours",
        lambda: 2000 * time_mcising_sweep(),
        1.4,
    )
    yield create_chain_benchmark("Swendsen–Wang", 64, 1, 1000, 2)
    yield create_chain_benchmark("Swendsen–Wang", 1024, 1, 50, 2)
    for beta, draw_count, call_count, budget in [
        (0.8, 256, 1, 100),
        (0.8, 1, 10, 1000),
        *((beta, 1, 10, 2000) for beta in (0.0, 0.4, 0.83, 0.85, 0.87, 0.8814, 0.9, 1.0, 2.0)),
    ]:
        yield Benchmark(
            f"Exact draw, 64², beta {beta}" + f", each of {draw_count}" * (draw_count > 1),
            partial(time_exact_draw, 64, beta, draw_count, call_count),
            f"{budget:,} mcising sweeps",
            lambda budget=budget: budget * time_mcising_sweep(),
            1,
        )
    yield Benchmark(
        "Exact draw, 256², critical beta", partial(time_exact_draw, 256, 0.8814, 1, 1), "10 s", lambda: 10, 1
    )
    for beta, draw_count in ((0.8, 2048), (0.8, 8192), (1.0, 256)):
        yield Benchmark(
            f"{draw_count:,} exact draws at beta {beta}, two workers (elapsed)",
            partial(time_parallel_draws, beta, draw_count, workers=2),
            "one worker",
            partial(time_parallel_draws, beta, draw_count, workers=1),
            1.8,
        )
