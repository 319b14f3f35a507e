"""Closed forms for the Ising model with no external field (book: *The exact recursions*).

Reading order:

1. `autodiff`: forward-mode first and second derivatives.
2. `kaufman_formula`: the finite torus, and Onsager's limit.
3. `backend`: the polynomials to which the formula applies.
"""
