"""Deterministic local approximations (book: *Hidden fields*).

Reading order:

1. `coordinate_ascent`: mean field, and iterated conditional modes as its zero-temperature case.
2. `_coordinate_ascent`: its kernel, which runs one sweep.
"""
