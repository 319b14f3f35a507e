"""Simulation studies of estimators (thesis, chapter 5; book: *The thesis, rerun*; guide: *Studies*).

A `Study` specifies the models to sample and the estimators to apply. `run_study` writes the estimates, their
summaries, figures and a report to a directory. `redraw` regenerates the last two from the summary tables.

Reading order:

1. The definition of a study: `study`, `claims`, `specification`.
2. One replicate: `estimators`, `replicate`.
3. Execution and storage: `runner`, `executors`, `result_store`.
4. Statistics: `jackknife`, `summary`, `information`, `verdicts`, `aggregation`.
5. Output: `tables`, `figures`, `report`.

`slides` is independent of these. It runs the experiments of the chapter *The approximate recursion*.
"""

from mrftext.experiments.claims import Check, Claim
from mrftext.experiments.report import redraw
from mrftext.experiments.runner import StudyResults, run_study
from mrftext.experiments.specification import list_presets, load_study
from mrftext.experiments.study import Setting, Study
from mrftext.experiments.tables import Tables

__all__ = [
    "Check",
    "Claim",
    "Setting",
    "Study",
    "StudyResults",
    "Tables",
    "list_presets",
    "load_study",
    "redraw",
    "run_study",
]
