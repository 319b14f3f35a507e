"""Smoke tests of an installed package. `make test-installed` runs these in clean environments."""

import json
import subprocess
import sys
import sysconfig
from importlib.metadata import files
from pathlib import Path

import numpy as np
import pytest

import mrftext as mrf
from mrftext import course

ROOT = Path(__file__).parents[2]
PACKAGE = Path(mrf.__file__).parent
COMMAND = Path(sysconfig.get_path("scripts"), "mrftext")


@pytest.fixture
def run_program(tmp_path):
    """A function that runs a program in an empty directory, checks its status and returns its stdout."""

    def run_subprocess(*arguments, expected_status=0):
        result = subprocess.run(
            list(map(str, arguments)), cwd=tmp_path, capture_output=True, text=True, errors="replace"
        )
        assert result.returncode == expected_status, result.stdout + result.stderr
        return result.stdout

    return run_subprocess


def test_package_is_imported_from_site_packages():
    assert PACKAGE.parent.samefile(sysconfig.get_path("platlib"))


def test_demo_writes_figure_and_report(run_program, tmp_path):
    assert "MGPLE, 3x3" in run_program(sys.executable, ROOT / "examples/demo.py")
    assert (tmp_path / "demo-output/hopkins.png").read_bytes().startswith(b"\x89PNG")
    assert "Ising 0.80" in (tmp_path / "demo-output/quick/report.html").read_text(encoding="utf-8")


def test_sample_fit_and_restore_commands_recover_truth(run_program, tmp_path):
    assert run_program(COMMAND, "--version").split() == ["mrftext", mrf.__version__]
    run_program(COMMAND, "sample", "--shape", "64x64", "--param", "beta=0.7", "--seed", 1, "--out", "map.png")
    fit = json.loads(run_program(COMMAND, "fit", "map.png", "--model", "ising", "--method", "mle", "--json"))
    assert abs(fit["params"]["beta"] - 0.7) < 5 * fit["stderr"]["beta"] < 0.1

    truth = mrf.datasets.horse()[::4, ::4]
    mrf.write_field(tmp_path / "noisy.png", mrf.FlipNoise(0.2).corrupt(truth, rng=1))
    run_program(COMMAND, "restore", "noisy.png", "--seed", 1, "--out", "clean.png")
    assert np.mean(mrf.read_field(tmp_path / "clean.png") != truth) < 0.05


def test_study_command_writes_estimates(run_program, tmp_path):
    run_program(COMMAND, "study", "quick", "--replicates", 4, "--out", "results")
    assert "mgple3" in (tmp_path / "results/estimates.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("hopkins", (40, 40)),
        ("horse", (328, 400)),
        ("sisim_picture", (128, 128)),
        ("sisim_theta", (13,)),
        ("survey", (2000, 6)),
    ],
)
def test_dataset_loads_with_expected_shape(name, shape):
    assert getattr(mrf.datasets, name)().shape == shape


def test_every_assignment_is_listed(run_program):
    listing = run_program(COMMAND, "exercise", "list")
    assert len(listing.splitlines()) == len(course.list_assignments()) >= 8


@pytest.mark.parametrize("name", course.list_assignments())
def test_assignment_solution_scores_full_marks(name, run_program):
    run_program(COMMAND, "exercise", "solution", name, "--out", "solved.py")
    assert "Total: 20/20" in run_program(COMMAND, "exercise", "check", "solved.py", "--seed", 1)


def test_starter_notebook_scores_zero(run_program):
    run_program(COMMAND, "exercise", "start", "gibbs", "--notebook")
    assert "Total: 0/20" in run_program(
        COMMAND, "exercise", "check", "gibbs.ipynb", "--seed", 1, expected_status=1
    )


def test_every_kernel_has_type_stub():
    kernels = [
        path for path in files("mrftext") if path.suffix in (".so", ".pyd") and path.parts[0] == "mrftext"
    ]
    stubs = {Path(path.locate()).with_name(path.name.split(".")[0] + ".pyi") for path in kernels}
    assert stubs == set(PACKAGE.rglob("_[a-z]*.pyi")) != set()


def test_mypy_uses_installed_type_annotations(run_program, tmp_path):
    script = (
        "import mrftext as mrf\nreveal_type(mrf.mple(mrf.Ising((2, 2)), [[0]]))\nmrf.Ising((2, 2), 'hot')\n"
    )
    (tmp_path / "script.py").write_text(script, encoding="utf-8")
    output = run_program(sys.executable, "-m", "mypy", "script.py", expected_status=1)
    assert 'Revealed type is "mrftext.optimisation.fit.Fit"' in output
    assert 'script.py:3: error: Argument 2 to "Ising" has incompatible type "str"' in output
    assert "Found 1 error" in output
