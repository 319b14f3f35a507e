"""The command ``mrftext restore``."""

import re

import numpy as np
import pytest
from PIL import Image

import mrftext as mrf
from mrftext.cli import main
from mrftext.files import read_values

HORSE = mrf.datasets.horse()[::3, ::3]


def save_image(path, darkness):
    Image.fromarray(np.rint(255.0 * (1 - np.clip(darkness, 0, 1))).astype(np.uint8)).save(path)
    return str(path)


@pytest.mark.parametrize("name", ["scan.png", "scan.jpg"])
def test_restore_selects_flip_noise_for_nearly_binary_image(tmp_path, capsys, name):
    y = mrf.FlipNoise(0.15).corrupt(HORSE, rng=1).astype(float)
    y[5, :9] = 0.4
    assert main(["restore", save_image(tmp_path / name, y)]) == 0
    assert "flip noise" in capsys.readouterr().out
    restored = mrf.read_field(tmp_path / "scan-restored.png")
    assert np.mean(restored != HORSE) < 0.025
    probabilities = read_values(tmp_path / "scan-probabilities.png")
    is_unambiguous = abs(probabilities - 0.5) > 0.01
    np.testing.assert_array_equal((probabilities > 0.5)[is_unambiguous], restored[is_unambiguous])


def test_restore_selects_gaussian_noise_and_keeps_fixed_parameters(tmp_path, capsys):
    image_path = save_image(tmp_path / "grey.png", mrf.GaussianNoise((0.4, 0.6), 0.15).corrupt(HORSE, rng=1))
    output_options = ["--out", str(tmp_path / "x.csv"), "--probabilities", str(tmp_path / "p.csv")]
    assert main(["restore", image_path, "--fix", "beta=1", "--joint", *output_options]) == 0
    output = capsys.readouterr().out
    assert "gaussian noise\nParameters: beta=1 (given), " in output
    values = {name: float(value) for name, value in re.findall(r"(mean_.|sigma)=([\d.]+)", output)}
    assert values == pytest.approx({"mean_0": 0.4, "mean_1": 0.6, "sigma": 0.15}, abs=0.01)
    assert np.mean(mrf.read_field(tmp_path / "x.csv") != HORSE) < 0.03
    hidden = mrf.HiddenField(mrf.Ising(HORSE.shape, 1.0), mrf.GaussianNoise().with_params(**values))
    exact = mrf.contract(hidden.posterior(read_values(image_path)), bond=6).marginals
    assert np.sqrt(np.mean((read_values(tmp_path / "p.csv") - exact) ** 2)) < 0.017


def test_restore_selects_gaussian_noise_for_low_contrast_image_with_outlier(tmp_path, capsys):
    truth = HORSE[46:54]
    y = mrf.GaussianNoise((0.04, 0.08), 0.01).corrupt(truth, rng=1)
    y[3, 3] = 1
    assert main(["restore", save_image(tmp_path / "faint.png", y), "--fix", "beta=0.9"]) == 0
    assert "gaussian noise" in capsys.readouterr().out
    assert np.mean(mrf.read_field(tmp_path / "faint-restored.png") != truth) < 0.05


def test_restore_rejects_constant_grey_image(tmp_path, capsys):
    assert main(["restore", save_image(tmp_path / "grey.png", np.full((4, 5), 0.4))]) == 1
    assert "nothing to restore" in capsys.readouterr().err


def test_restore_writes_exact_probabilities_for_small_grid(tmp_path):
    y = [[1, 1, 0], [1, np.nan, 0], [0, 1, 0]]
    mrf.write_field(tmp_path / "y.csv", y)
    options = ["--fix", "beta=0.7", "--fix", "p=0.2", "--probabilities", str(tmp_path / "p.npy")]
    assert main(["restore", str(tmp_path / "y.csv"), *options]) == 0
    exact = mrf.enumerate_fields(mrf.HiddenField(mrf.Ising((3, 3), 0.7), mrf.FlipNoise(0.2)).posterior(y))
    expected = np.tensordot(exact.probabilities, exact.fields, 1)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "y.png", "--force"], "three different files"),
        (["--probabilities", "existing.png"], "exists"),
        (["--out", "x.gif"], "must name a file that ends in"),
        (["--fix", "gamma=1"], "no parameter 'gamma'"),
        (["--fix", "sigma=50"], "outside the pixel scale"),
        (["--missing", "255"], "missing is a darkness"),
        (["--noise", "gaussian"], "use flip noise"),
        (["--noise", "gaussian", "--threshold", "0.5"], "requires grey levels"),
    ],
)
def test_invalid_restore_options_print_one_line_and_modify_no_file(
    tmp_path, monkeypatch, capsys, options, message
):
    monkeypatch.chdir(tmp_path)
    save_image("y.png", HORSE)
    save_image("existing.png", HORSE)
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["restore", "y.png", *options]) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents
