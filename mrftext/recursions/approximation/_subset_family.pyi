from typing import Any

from mrftext._arguments import Array

def ensure_capacity(array: Any, row_count: int) -> Array: ...

class DownwardClosedFamily:
    def __init__(self, budget: int) -> None: ...
