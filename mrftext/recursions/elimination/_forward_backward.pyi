from typing import Any

from mrftext._arguments import Array

MAX_LOG_GROWTH: float

class EliminationKernel:
    def __init__(self, schedule: Any, weights: Any, semiring: int, tracked_statistic_count: int) -> None: ...
    def run_forward_pass(self, table: Array, start: int, stop: int) -> float: ...
    def run_backward_pass(
        self,
        tables: Array,
        start: int,
        stop: int,
        entry_probabilities: Array | None,
        marginals: Array | None,
        entry_indices: Array | None,
        states: Array | None,
        key: int,
    ) -> None: ...
