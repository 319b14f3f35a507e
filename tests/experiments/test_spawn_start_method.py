"""Workers with the spawn start method, as on Windows and macOS, give the same results as one process."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from joblib.externals.loky.backend.context import set_start_method

import mrftext as mrf
from mrftext.experiments import Setting, Study, run_study


class Diagonal(mrf.LinearModel):
    def __init__(self, sites, beta=0.0):
        super().__init__(sites, beta=beta)

    def features(self):
        return {"beta": [mrf.Term([(0, 0), (1, 1)], mrf.theory.agreement())]}


def fit_sampled_fields(model):
    return mrf.mle(model, mrf.sample(model, 70, rng=1, workers=2))


if __name__ == "__main__":
    models = [Diagonal((6, 6), 0.4), mrf.Ising((6, 6), 0.4)]
    expected = [fit_sampled_fields(model).summary() for model in models]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert [fit.summary() for fit in pool.map(fit_sampled_fields, models)] == expected

    set_start_method("spawn")
    study = Study("mine", [Setting("diagonal", models[0], ["mple", "mle"], fields=[4])], replicates=6)
    serial = run_study(study, "serial", workers=1)
    parallel = run_study(study, "parallel", workers=2)
    assert (serial.folder / "estimates.csv").read_bytes() == (parallel.folder / "estimates.csv").read_bytes()
    print(*(type(child).__name__ for child in multiprocessing.active_children()))
"""


@pytest.mark.slow
def test_spawned_workers_match_serial_results_for_user_model(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == ["SpawnProcess"] * 2
