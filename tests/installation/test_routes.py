"""Each route of install.sh installs the expected files with the expected compiler."""

import os
import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest

from mrftext.optimisation.pseudolikelihood import _hash_counter

ROOT = Path(__file__).parents[2]


def test_all_tracked_package_data_and_exercise_files_are_installed():
    command = ["git", "ls-files", "mrftext", "data", "exercises"]
    tracked_files = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    expected_files = {
        name.removeprefix("mrftext/") for name in tracked_files if not name.endswith((".pyx", ".pxd"))
    }
    assert "data/thesis/summary.csv" in expected_files
    assert expected_files - {path.as_posix().removeprefix("mrftext/") for path in files("mrftext")} == set()


@pytest.mark.skipif(os.environ["MRFTEXT_ROUTE"] != "sdist", reason="for the sdist route")
def test_sdist_route_compiles_with_clang():
    assert b"clang version" in Path(_hash_counter.__file__).read_bytes()
