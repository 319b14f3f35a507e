"""Distribute, check and mark assignments (guides: *Assignments* and *Teaching with mrftext*).

An assignment is one script that contains its text, its solution and its checks. Reading order:

1. `checks`: the decorator and the comparisons from which a check is written.
2. `draws`: exact tests of a sampler's distribution.
3. `submission`: reads a student's script or notebook.
4. `program`: slices a script to the statements that one function depends on.
5. `assignment`: parses an assignment's source, and writes its starter and its solution.
6. `answer`: calls a student's function, and detects calls into mrftext.
7. `kernel_references`: detects references to the compiled kernels, which `answer` cannot trace.
8. `worker`: the process that runs the checks on one submission.
9. `marking`: starts that process, and enforces the limits on time and memory.
10. `submission_directory`: groups the files of a class by student.
11. `gradebook`: marks a class, and writes a CSV file or a workbook.

Examples
--------
>>> from mrftext.course import load_assignment
>>> assignment = load_assignment("gibbs")
>>> [part.name for part in assignment.parts][:2]
['log_odds', 'gibbs_sweep']
"""

from mrftext.course.assignment import Assignment, detect_assignment, list_assignments, load_assignment
from mrftext.course.gradebook import grade
from mrftext.course.marking import Limits, Mark, Report, check

__all__ = [
    "Assignment",
    "Limits",
    "Mark",
    "Report",
    "check",
    "detect_assignment",
    "grade",
    "list_assignments",
    "load_assignment",
]
