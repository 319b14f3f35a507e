"""Variable elimination on a narrow frontier (book: *The lag-r factorisation* and *The exact recursions*).

Reading order:

1. `lag_recursion`: the recursion for any lag-r model, in NumPy.
2. `schedule`: the elimination order, and the table axis of each site.
3. `forward_backward`: log Z, moments, marginals and draws.
4. `_forward_backward` and `_butterfly`: its kernel, and the arithmetic of one elimination step.
5. `backend`: its interface to the dispatcher.
"""
