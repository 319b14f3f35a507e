"""Markov chain Monte Carlo (book: *Simulation*).

Reading order:

1. `chains`: a given number of sweeps.
2. `traces` and `diagnostics`: the statistics of each sweep, and measures of mixing.
3. `starts` and `burn_in`: dispersed initial states, and the number of sweeps in which their chains converge.
"""
