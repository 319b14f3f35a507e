"""The free parameters of a fit (book: *Pseudo-likelihood* and *Hidden fields*).

Reading order:

1. `free_parameters`: from theta to statistics and weights.
2. `standardisation`: orthonormal regressors.
3. `label_symmetry`: whether swapping the states maps a family onto itself.
4. `hidden_parameters`: the parameters of a prior and its noise.
5. `transforms`: unconstrained coordinates for sigma and p.
"""
