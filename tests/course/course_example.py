"""The private assignment of the lecturer's guide, which is quick to mark, and submissions for it."""

import json
import tempfile
import textwrap
from functools import cache
from pathlib import Path

from mrftext.course import Limits, load_assignment

ASSIGNMENT_SOURCE = (Path(__file__).parents[2] / "docs/guides/pairs.txt").read_text(encoding="utf-8")
# If the polling fails, the operating system still limits a worker to 1.6 GB.
LIMITS = Limits(seconds=3, megabytes=300)

CORRECT_SUBMISSION = """\
import math
import numpy as np

def agreements(x):
    return np.sum(x[1:] == x[:-1]) + np.sum(x[:, 1:] == x[:, :-1])

def log_q(x, β):  # β × the pairs, as in Håkon's notes
    return β * agreements(x)

def redraw(eta, rng):
    return rng.random() * (1 + math.exp(-eta)) < 1
"""

# Each fault is bounded, so that it is harmless if the limit under test is not enforced.
BUSY_LOOP_CODE = "import time\nwhile time.process_time() < 30: pass"
SLEEP_CODE = "import time\ntime.sleep(60)"
OUTPUT_FLOOD_CODE = f"for _ in range(10**5): print('x' * 200)\n{BUSY_LOOP_CODE}"
LARGE_ALLOCATION_CODE = f"buffer = np.ones(500 * 2**20, np.uint8)\n{SLEEP_CODE}"


def inject_fault(code):
    """Return the correct submission, with `code` inserted at the start of its second part."""
    return CORRECT_SUBMISSION.replace("    return β", textwrap.indent(code, "    ") + "\n    return β")


def build_notebook(*cells):
    code_cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "def log_q is wrong"}, *code_cells]})


@cache
def load_pairs_assignment():
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "pairs.py").write_text(ASSIGNMENT_SOURCE, encoding="utf-8")
        return load_assignment(Path(directory, "pairs.py"))
