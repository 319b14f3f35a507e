"""The commands ``fit``, ``sample`` and ``study``, and the handling of errors."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from oracles import get_restricted_data_path

import mrftext as mrf
from mrftext.cli import app, main
from mrftext.cli.console import format_json
from mrftext.simulation.sampling import Sampler

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "mrftext"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mrf.write_field("map.csv", mrf.datasets.hopkins())
    return tmp_path


@pytest.fixture
def run_command(capsys):
    """A function that runs a command, asserts that it succeeds, and returns the captured output."""

    def run_successful_command(command):
        exit_status = main(command.split())
        output = capsys.readouterr()
        assert exit_status == 0, output.err
        return output

    return run_successful_command


def parse_strict_json(text):
    """Parse `text`, and fail on ``NaN`` and ``Infinity``, which `json.loads` accepts by default."""
    return json.loads(text, parse_constant=lambda constant: pytest.fail(f"{constant} is not valid JSON"))


def test_version_and_help_options_print_expected_text(run_command):
    assert run_command("--version").out == f"mrftext {mrf.__version__}\n"
    assert all(command in run_command("").out for command in ("fit", "sample", "study"))
    assert "--bootstrap" in run_command("fit --help").out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"beta": 0.262222}),
        ("--method mple --block 1", {"beta": 0.262222}),
        ("--torus", {"beta": 0.257484}),
        ("--block 2", {"beta": 0.302582}),
        ("--method mgple", {"beta": 0.318258}),
        ("--model extended-ising", {"alpha": -0.293684, "beta_h": 0.317287, "beta_v": 0.117201}),
    ],
)
def test_fit_matches_reference_estimates(run_command, options, expected):
    report = parse_strict_json(run_command(f"fit map.csv --json {options}").out)
    assert report["params"] == pytest.approx(expected, abs=1e-5)
    assert report["stderr"].keys() == expected.keys()


def test_fit_with_mle_matches_library(run_command):
    x = mrf.datasets.hopkins()[:8]
    mrf.write_field("strip.png", x)
    report = parse_strict_json(run_command("fit strip.png --method mle --seed 4 --json").out)
    assert report["params"] == mrf.mle(mrf.Ising(x.shape), x, rng=4).params.to_dict()


def test_fit_json_has_null_for_infinite_interval_end(run_command):
    np.save("chain.npy", [[0, 0, np.nan, np.nan, np.nan, np.nan]])
    options = "--model extended-ising --method mle --fix alpha=0.5 --fix beta_v=0"
    report = parse_strict_json(run_command(f"fit chain.npy {options} --json").out)
    # As beta_h grows, only the two constant fields remain. The 95% interval includes that limit.
    limit = -np.log1p(np.exp(6 * 0.5))
    assert 0 < report["objective"] - limit < 1.92
    assert report["conf_int"]["beta_h"]["upper"] is None
    assert report["conf_int"]["beta_h"]["lower"] < report["params"]["beta_h"]


@pytest.mark.parametrize("value", [float("inf"), float("-inf"), float("nan"), np.float64("inf")])
def test_format_json_writes_null_for_non_finite_numbers_at_any_depth(value):
    text = format_json({"a": value, "b": {"c": [1.5, (value, 2)]}, "d": "Infinity"})
    assert parse_strict_json(text) == {"a": None, "b": {"c": [1.5, [None, 2]]}, "d": "Infinity"}


def test_fit_defaults_to_block_side_two_for_sisim(run_command):
    output = run_command("fit map.csv --model sisim --method mgple").out
    assert "2×2 blocks" in output
    assert "theta_12" in output


def test_fit_prints_summary_of_input(run_command):
    x = np.stack([mrf.datasets.hopkins()[:30].astype(float)] * 2)
    x[0, :20, 0] = np.nan
    np.save("stack.npy", x)
    line = f"Read stack.npy: 2 fields of 30×40 sites, {np.nanmean(x):.1%} ones (black), 20 missing\n"
    assert run_command("fit stack.npy").out.startswith(line)
    output = run_command("fit stack.npy --json")
    assert output.err == line
    assert parse_strict_json(output.out)["dropped"] == 41  # 20 missing sites and 21 neighbours


def test_fit_threshold_binarises_counts(run_command):
    np.savetxt("counts.txt", 2 + 5 * mrf.datasets.hopkins(), fmt="%d")
    assert run_command("fit counts.txt --threshold 2 --json").out == run_command("fit map.csv --json").out


def test_fixed_parameters_have_no_standard_error(run_command):
    report = parse_strict_json(
        run_command("fit map.csv --model extended-ising --fix beta_h=0 --fix beta_v=0 --json").out
    )
    fraction = mrf.datasets.hopkins().mean()
    alpha = np.log(fraction / (1 - fraction))
    assert report["params"] == pytest.approx({"alpha": alpha, "beta_h": 0, "beta_v": 0})
    assert [name for name, value in report["stderr"].items() if value is None] == ["beta_h", "beta_v"]
    assert "(fixed)" in run_command("fit map.csv --fix beta=0.3 --bootstrap 40").out


def test_fit_bootstrap_is_determined_by_seed(run_command):
    x = mrf.datasets.hopkins()
    command = "fit map.csv --bootstrap 50"
    expected = mrf.mple(mrf.Ising(x.shape), x, rng=0).conf_int(method="bootstrap", replicates=50)
    assert parse_strict_json(run_command(f"{command} --json").out)["bootstrap"] == expected.to_dict("index")
    assert f"{expected.upper.beta:.4f}" in run_command(command).out.split("50 bootstrap replicates")[1]
    assert run_command(command).out == run_command(command).out != run_command(f"{command} --seed 1").out


def test_fit_matches_published_regression(capsys):
    path = str(get_restricted_data_path("hydrocotyle.csv"))
    table_options = ["--response", "obs", "--coords", "X,Y", "--formula", "altitude + temperature"]
    assert main(["fit", path, *table_options, "--coding", "-1,1", "--json"]) == 0
    output = capsys.readouterr()
    published = {"intercept": -0.191562, "altitude": -0.057303, "temperature": 0.049811, "lam": 0.361428}
    assert parse_strict_json(output.out)["params"] == pytest.approx(published, abs=1e-6)
    assert "2,995 sites on a 79×56 grid" in output.err


@pytest.fixture
def survey_table():
    """A subset of the survey, saved with semicolons as separators and decimal commas."""
    table = mrf.datasets.survey().dropna().query("northing > 6584900").rename(columns={"wetness": "N-total"})
    table.to_csv("plots.csv", sep=";", decimal=",", index=False)
    return table


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--response present --coords easting,northing --formula N-total", {}),
        ("--formula present~N-total --neighbours 8", {"neighbours": 8}),
        ("--formula present~N-total --radius 75", {"neighbours": 8}),
        ("--formula present~N-total --adjacency adjacency.npy", {}),
        ("--formula present~N-total --coding 0,1 --centred", {"coding": (0, 1), "centred": True}),
        ("--formula present~N-total --block 2 --fix N-total=0.02", {"block": 2, "fixed": {"N-total": 0.02}}),
        ("--formula present~N-total --method mle", {"method": "mle"}),
    ],
)
def test_fit_forwards_table_options_to_fit_survey(run_command, survey_table, options, keywords):
    coordinates = survey_table[["easting", "northing"]].to_numpy()
    np.save("adjacency.npy", np.abs(coordinates[:, None] - coordinates).sum(axis=2) == 50)
    report = parse_strict_json(run_command(f"fit plots.csv --json {options}").out)
    expected = mrf.fit_survey(survey_table, "present", "easting,northing", "N-total", **keywords)
    assert report["params"] == pytest.approx(expected.params.to_dict(), abs=1e-6)
    assert (report["response"], report["sites"]) == ("present", len(survey_table))


def test_fit_succeeds_with_response_option_suggested_by_error(run_command, survey_table, capsys):
    assert main(["fit", "plots.csv"]) == 1
    assert "--response" in capsys.readouterr().err
    assert "present ~ 1" in run_command("fit plots.csv --response present").out
    assert "beta" in run_command("fit plots.csv --response present --model ising").out


def test_help_imports_no_numerical_library():
    code = "import sys\nfrom mrftext.cli import main\nmain(['--help'])\nprint(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "typer" in module_names.split()
    assert not {"numpy", "pandas", "scipy", "matplotlib"} & set(module_names.split())


def test_guide_documents_every_command_and_option():
    guide = (ROOT / "docs/guides/command-line.rst").read_text(encoding="utf-8")
    commands = dict(typer.main.get_command(app).commands)
    commands |= {f"exercise {name}": command for name, command in commands["exercise"].commands.items()}
    for name, command in commands.items():
        section = guide.split(f"\n{name.split()[0].title()}\n---")[1].split("\n---")[0]
        flags = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")]
        assert [word for word in [name, *flags] if not re.search(rf"{word}\b", section)] == []


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "png", "npy"])
def test_sample_output_round_trips_through_read_field(run_command, suffix):
    output = run_command(f"sample --shape 6x9 --param beta=0.5 --torus --seed 3 --out x.{suffix}").out
    model = mrf.Ising(mrf.Lattice((6, 9), boundary="torus"), beta=0.5)
    np.testing.assert_array_equal(mrf.read_field(f"x.{suffix}"), mrf.sample(model, rng=3), strict=True)
    assert f"Sampler: {mrf.choose_sampler(model).method}, exact" in output


def test_sample_reports_gibbs_as_not_exact(run_command):
    assert "gibbs, not exact" in run_command("sample --shape 8 --method gibbs --out x.png").out


def test_sample_defaults_to_study_parameters_for_sisim(run_command):
    run_command("sample --model sisim --shape 12 --param theta_0=5 --size 3 --seed 1 --workers 2 --out x.npy")
    model = mrf.Sisim((12, 12), mrf.datasets.sisim_theta()).with_params(theta_0=5)
    np.testing.assert_array_equal(mrf.read_field("x.npy"), mrf.sample(model, 3, rng=1), strict=True)


def test_sample_prints_seed_that_reproduces_draw(run_command):
    seed = run_command("sample --out a.csv").out.split("Seed:")[1].split()[0]
    run_command(f"sample --out b.csv --seed {seed} --size 1")
    run_command("sample --out c.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text() != Path("c.csv").read_text()


def test_sample_overwrites_file_only_with_force(run_command):
    assert main(["sample", "--out", "map.csv"]) == 1
    np.testing.assert_array_equal(mrf.read_field("map.csv"), mrf.datasets.hopkins())
    run_command("sample --out map.csv --force")
    assert mrf.read_field("map.csv").shape == (64, 64)


def test_failed_write_preserves_existing_file(working_directory, monkeypatch):
    def fail_fsync(descriptor):
        raise OSError("the disk is full")

    monkeypatch.setattr("os.fsync", fail_fsync)
    assert main(["sample", "--out", "map.csv", "--force"]) == 1
    np.testing.assert_array_equal(mrf.read_field("map.csv"), mrf.datasets.hopkins())
    assert [path.name for path in working_directory.iterdir()] == ["map.csv"]


def test_sample_preserves_file_created_during_sampling(monkeypatch):
    def create_file_while_sampling(*args, **kwargs):
        Path("x.csv").write_text("existing contents")
        return np.eye(3)

    monkeypatch.setattr(Sampler, "sample", create_file_while_sampling)
    assert main(["sample", "--out", "x.csv"]) == 1
    assert Path("x.csv").read_text() == "existing contents"


@pytest.mark.parametrize(
    ("command", "exit_status", "cause"),
    [
        ("fitt map.csv", 2, "fitt"),
        ("fit", 2, "FILE"),
        ("fit map.csv --blok 2", 2, "--blok"),
        ("fit map.csv --block", 2, "--block"),
        ("fit map.csv --model potts", 2, "extended-ising"),
        ("fit map.csv --block 0", 2, "--block"),
        ("fit map.csv --block two", 2, "integer"),
        ("fit map.csv --method mple --block 2", 2, "contradicts"),
        ("fit map.csv --method mle --block 1", 2, "contradicts"),
        ("fit map.csv --fix beta", 2, "NAME=VALUE"),
        ("fit map.csv --fix beta=1 --fix beta=2", 2, "twice"),
        ("fit map.csv --bootstrap 5", 2, "40"),
        ("fit map.csv --seed -1", 2, "--seed"),
        ("fit map.csv --fix gamma=1", 1, "gamma"),
        ("fit map.csv --fix beta=nan", 1, "finite"),
        ("fit map.csv --block 41", 1, "does not fit"),
        ("fit map.csv --block 30", 1, "smaller block"),
        ("fit absent.csv", 1, "absent.csv"),
        ("fit counts.csv", 1, "threshold"),
        ("fit zeros.npy", 1, "no estimate of beta"),
        ("fit vector.npy", 1, "rows and columns"),
        ("fit map.csv --model ising --formula a", 2, "contradicts"),
        ("fit map.csv --coding 1", 2, "--coding"),
        ("fit map.csv --labels up", 1, "both"),
        ("fit map.csv --response a", 1, "header"),
        ("fit sites.csv --formula a", 1, "--response"),
        ("fit sites.csv --response seen", 1, "--coords"),
        ("fit sites.csv --response sene --coords a,b", 1, "did you mean 'seen'"),
        ("fit sites.csv --response seen --coords a,b --formula a+", 1, "formula"),
        ("fit sites.csv --response seen --coords a,b --labels top", 2, "contradicts"),
        ("fit sites.csv --response seen --coords a,b --adjacency counts.csv", 2, "contradicts"),
        ("fit sites.csv --response seen --adjacency counts.csv", 1, "square"),
        ("fit empty.csv", 1, "no values"),
        ("sample --out x.csv --shape 1x70000", 1, "columns"),
        ("sample", 2, "--out"),
        ("sample --out x.png --shape 3by4", 2, "--shape"),
        ("sample --out x.png --shape 0", 1, "at least 1"),
        ("sample --out x.png --shape 99999", 1, "limit"),
        ("sample --out x.jpg", 1, ".png"),
        ("sample --out x.png --size 2", 1, ".npy"),
        ("sample --out absent/x.png", 1, "no directory absent"),
        ("sample --out x.png --param alpha=1", 1, "alpha"),
        ("sample --out x.png --method magic", 1, "cftp"),
        ("study quick", 2, "--out"),
        ("study absent.toml --out results", 1, "absent.toml"),
    ],
)
def test_invalid_command_prints_one_line_error(capsys, working_directory, command, exit_status, cause):
    Path("counts.csv").write_text("0,4,1\n2,0,0\n")
    Path("sites.csv").write_text("a,b,seen\n1,1,0\n1,2,1\n2,1,1\n")
    Path("empty.csv").touch()
    np.save("zeros.npy", np.zeros((5, 5)))
    np.save("vector.npy", [0, 1, 1])
    original_paths = set(working_directory.iterdir())
    assert main(command.split()) == exit_status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert set(working_directory.iterdir()) == original_paths


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_symbols_fall_back_to_ascii_on_non_utf8_streams(encoding):
    np.save("łąka.npy", np.zeros((5, 5)))
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    result = subprocess.run([*PROGRAM, "fit", "łąka.npy"], capture_output=True, env=environment)
    assert result.returncode == 1
    assert b"5x5 sites" in result.stdout
    assert b"beta -> +infinity" in result.stderr


def test_unsupported_file_format_prints_one_line_error():
    Path("map.rds").write_bytes(bytes(range(256)))
    result = subprocess.run([*PROGRAM, "fit", "map.rds"], capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert "format is not recognised" in line


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
def test_sigint_exits_with_status_130_and_empty_stderr():
    with subprocess.Popen(
        [*PROGRAM, "fit", "map.csv", "--bootstrap", "1000000"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == (b"", 130)


@pytest.mark.slow
def test_study_forwards_replicates_and_seed(run_command):
    estimates = []
    for seed in (1, 2):
        output = run_command(f"study quick --out {seed} --replicates 3 --seed {seed} --workers 1").out
        assert Path(output.split("Report:")[1].strip()).is_file()
        estimates.append(pd.read_csv(f"{seed}/estimates.csv"))
    assert estimates[0].replicate.nunique() == 3
    assert not estimates[0].estimate.equals(estimates[1].estimate)


@pytest.mark.slow
def test_demo_prints_paths_of_existing_figures():
    result = subprocess.run([sys.executable, ROOT / "examples/demo.py"], capture_output=True, check=True)
    figure_paths = [
        Path(line.strip()) for line in result.stdout.decode().splitlines() if line.endswith(".png")
    ]
    assert len(figure_paths) > 1
    assert all(path.is_file() for path in figure_paths)
    assert all(beta in result.stdout for beta in (b"0.3173", b"0.3330", b"0.3376"))
