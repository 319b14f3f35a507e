"""Print the seconds that one mcising sweep takes. Usage: time_mcising.py SIDE ALGORITHM.

This runs under Python 3.13, the newest for which mcising has a wheel. So does the harness that it imports.
"""

import sys

import mcising
from harness import measure_seconds

side = int(sys.argv[1])
simulation = mcising.IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, sys.argv[2])
sweep_count = max(4, 2**22 // side**2)
print(measure_seconds(lambda: simulation.sweep(sweep_count, temperature=2 / 0.8)) / sweep_count)
