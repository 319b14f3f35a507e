from typing import Any

from mrftext._arguments import Array

class SparseEliminationKernel:
    def __init__(
        self, monomials: Any, weights: Array, epsilon: float, uses_skip_rule: bool, budget: int
    ) -> None: ...
    @property
    def step(self) -> int: ...
    def run_steps(
        self, max_operation_count: int, increments: Array, counts: Array
    ) -> tuple[Array, Array]: ...
