"""The interface of a compiled kernel, and the loop that drives one (book: *Simulation*).

A kernel's random numbers are a function of a key and the time only. So the work can be divided between calls
and threads in any way without changing the result, and coupling from the past can replay earlier time steps.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from mrftext._arguments import Array
from mrftext._memory import allocate_aligned_zeros
from mrftext._parallel import Job, iterate_chunks
from mrftext.simulation import cost_model
from mrftext.theory.factor_graph import build_factor_graph
from mrftext.theory.polynomial import Polynomial


class Kernel(ABC):
    """A Markov chain on *units*, each of which contains `fields_per_unit` fields and has its own random key.

    States are arrays indexed ``[unit, chain, ...]``. With two chains, the first is an upper bound on every
    possible state and the second a lower bound, and they share their random numbers.
    """

    fields_per_unit = 1
    #: The predicted time of one sweep of one chain of one unit.
    sweep_cost_ns: float

    def __init__(self, polynomial: Polynomial) -> None:
        self.shape = polynomial.sites.shape
        self._min_field = polynomial.background
        self._max_field = polynomial.background | polynomial.free

    @abstractmethod
    def pack_fields(self, fields: Array) -> Array:
        """Return the states, with one chain in each unit, that represent the stack `fields`."""

    @abstractmethod
    def unpack_fields(self, states: Array, keys: Array, fields: Array) -> None:
        """Write the first chain of `states` into `fields`."""

    @abstractmethod
    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Advance `states` in place from `start_time` to `stop_time`."""

    def count_units(self, field_count: int) -> int:
        """Return the number of units that `field_count` fields occupy."""
        return -(-field_count // self.fields_per_unit)

    def create_bounding_chains(self, unit_count: int) -> Array:
        """Return two chains for each unit, at the maximal and at the minimal state."""
        extreme_states = self._extreme_states
        states = allocate_aligned_zeros((unit_count, *extreme_states.shape[1:]), extreme_states.dtype)
        states[:] = extreme_states
        return states

    def find_uncoalesced_fields(self, states: Array) -> Array:
        """Return a mask, indexed ``[unit, field]``, of the fields whose two chains differ."""
        return (states[:, 0] != states[:, 1]).reshape(len(states), -1).any(axis=1, keepdims=True)

    def advance_states(
        self,
        states: Array,
        keys: Array,
        start_time: int,
        stop_time: int,
        job: Job,
        progress_increment: float = 0,
    ) -> None:
        """Call `run_sweeps` in chunks short enough to interrupt. Report `progress_increment` to `job`."""
        max_sweeps_per_call = cost_model.MAX_CALL_COST_NS / (self.sweep_cost_ns * states.shape[1])
        for chunk_start, chunk_stop in iterate_chunks(start_time, stop_time, max_sweeps_per_call):
            sweep_count = chunk_stop - chunk_start
            chunk_increment = progress_increment * sweep_count / (stop_time - start_time)
            for start_unit, stop_unit in iterate_chunks(0, len(keys), max_sweeps_per_call / sweep_count):
                units = slice(start_unit, stop_unit)
                self.run_sweeps(states[units], keys[units], chunk_start, chunk_stop, job)
                job.report_progress(chunk_increment * (stop_unit - start_unit) / len(keys))

    def create_tasks(
        self, fields: Array, sweep_count: int, rng: np.random.Generator
    ) -> list[tuple[Array, Array]]:
        """Split `fields` into views that each cost about `TASK_COST_NS`, and draw the keys of their units."""
        keys = rng.integers(2**64, size=self.count_units(len(fields)), dtype=np.uint64)
        units_per_task = cost_model.TASK_COST_NS / self.sweep_cost_ns / max(sweep_count, 1)
        return [
            (fields[start * self.fields_per_unit : stop * self.fields_per_unit], keys[start:stop])
            for start, stop in iterate_chunks(0, len(keys), units_per_task)
        ]

    @cached_property
    def _extreme_states(self) -> Array:
        repetitions = (self.fields_per_unit, *[1] * len(self.shape))
        chains = [
            self.pack_fields(np.tile(field, repetitions)) for field in (self._max_field, self._min_field)
        ]
        return np.concatenate(chains, axis=1)


class FactorGraphKernel(Kernel):
    """A kernel whose state is the vector of free sites."""

    def __init__(self, polynomial: Polynomial) -> None:
        super().__init__(polynomial)
        self.graph = polynomial.form(build_factor_graph)

    def pack_fields(self, fields: Array) -> Array:
        """Return the states of the free sites."""
        return self.graph.extract_free_states(fields)[:, None]

    def unpack_fields(self, states: Array, keys: Array, fields: Array) -> None:
        """Write the first chain into the free sites of `fields`, and the background into the others."""
        fields[:] = self.graph.expand_to_fields(states[:, 0])
