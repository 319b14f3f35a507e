"""Coupling from the past (book: *Exact simulation*).

Reading order:

1. `cftp`: Propp and Wilson's algorithm.
2. `coalescence`: how long the bounding chains take to coalesce.
"""
