"""The parsing and validation of study specifications, and the presets."""

import pickle
from dataclasses import FrozenInstanceError

import pytest

import mrftext as mrf
from mrftext.experiments import Check, Claim, Setting, Study, list_presets, load_study

SPECIFICATION = """\
replicates = 7
model = "ising"
shape = [8, 10]
fields = [4, 1]

[[settings]]
name = "wëak"
parameters = { beta = 0.25 }

[[settings]]
model = "pairwise"
offsets = [[0, 1], [1, 1]]
boundary = "torus"
parameters = { beta_2 = -0.5 }
estimators = ["mgple2"]

[[claims]]
statement = "More is better."
checks = [{ measure = "sd", of = { fields = 4 }, against = { fields = 1 }, below = 1 }]
"""


def load_specification(directory, text, encoding="utf-8"):
    (directory / "mine.toml").write_bytes(text.encode(encoding))
    return load_study(directory / "mine.toml")


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_settings_inherit_top_level_keys(tmp_path, newline, encoding):
    study = load_specification(tmp_path, SPECIFICATION.replace("\n", newline), encoding)
    weak, diagonal = study.settings
    assert (study.name, study.replicates, weak.name, weak.fields) == ("mine", 7, "wëak", (1, 4))
    assert repr(weak.model) == "Ising(Lattice((8, 10)), beta=0.25)"
    assert diagonal.model.sites == mrf.Lattice((8, 10), "torus")
    assert diagonal.model.offsets == ((0, 1), (1, 1))
    assert diagonal.model.theta.tolist() == [0, 0, -0.5]
    assert diagonal.estimators == ("mgple2",)
    assert study.claims == (Claim("More is better.", [Check("sd", {"fields": 4}, {"fields": 1}, below=1)]),)


def test_clique_model_parses_clique_offsets(tmp_path):
    text = """model = "clique"\nshape = [3, 3]\n[[settings]]\ncliques.corner = [[0, 0], [0, 1], [1, 0]]
        parameters.corner = 0.5"""
    assert (
        load_specification(tmp_path, text).settings[0].model.log_q([[1, 1, 0], [1, 0, 0], [0, 0, 1]]) == 0.5
    )


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ("replicates", "replicats", "unknown key 'replicats'; did you mean 'replicates'"),
        ("estimators", "estimator", "setting 2: unknown key 'estimator'"),
        ("beta =", "betta =", "setting 1: unknown parameter 'betta'"),
        ("below", "belwo", "claim 1: check 1: unknown key 'belwo'"),
        ("{ fields = 4 }", "{ field = 4 }", "unknown key 'field'"),
        ("{ fields = 4 }", "{ fields = 5 }", "claim 1: unknown fields 5"),
        ("{ fields = 4 }", "{ fields = 1 }", "same results"),
        ("{ fields = 4 }", '{ setting = "wëak", parameter = "alpha" }', "no results for"),
        ('measure = "sd"', 'measure = "sd/mple"', "no results for .*mple"),
        (", below = 1", "", "requires a limit"),
        ('"ising"', '"Ising"', "did you mean 'ising'"),
        ('"ising"', '["ising"]', "unknown model"),
        ('"mgple2"', '"mgple"', "unknown estimator 'mgple'"),
        ('"mgple2"', '"mgple9"', "9×9 block does not fit"),
        ('"mgple2"', '"mple", "mple"', "duplicate value 'mple'"),
        ('["mgple2"]', '"mgple2"', "estimators must be a list"),
        ("shape = [8, 10]", "", "'shape' is missing"),
        ("offsets = [[0, 1], [1, 1]]", "", "'offsets' is missing"),
        ("offsets = [[0, 1], [1, 1]]", "offsets = 3", "offsets must be a list"),
        ('"pairwise"', '"sisim"', "takes no offsets"),
        ("[4, 1]", "[4, 0]", "fields must be at least 1"),
        ("[4, 1]", "[4, 1.5]", "must be an integer"),
        ("[4, 1]", "[]", "must not be empty"),
        ("= 7", "= 1", "replicates must be at least 2"),
        ("0.25", "true", "beta must be a number"),
        ("[8, 10]", "8", "shape must be a list"),
        ("[8, 10]", "[8, 10]\ncliques = 3", "cliques must be a table"),
        ("0.25", "nan", "beta must be finite"),
        ("0.25", '"0.25"', "beta must be a single real number"),
        ("0.25", "0,25", "not valid TOML.*line 8"),
        ("{ beta = 0.25 }", "0.25", "parameters must be a table"),
        ("boundary", 'name = "wëak"\nboundary', "duplicate value 'wëak'"),
        ('"wëak"', '"two\\nlines"', "one line"),
        ("[[claims]]", "[claims]", "double brackets"),
    ],
)
def test_invalid_specification_raises_single_line_error(tmp_path, valid_text, invalid_text, message):
    with pytest.raises((ValueError, TypeError), match=f"mine.toml: .*{message}") as error_info:
        load_specification(tmp_path, SPECIFICATION.replace(valid_text, invalid_text))
    assert "\n" not in str(error_info.value)


def test_load_study_rejects_wrong_encoding_and_missing_file(tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        load_specification(tmp_path, SPECIFICATION, "utf-16")
    with pytest.raises(FileNotFoundError, match=r"tesis is neither a file nor a preset .*thesis"):
        load_study("tesis")


@pytest.mark.parametrize("name", list_presets())
def test_preset_loads_and_is_picklable(name):
    study = load_study(name)
    assert pickle.loads(pickle.dumps(study)).cells() == study.cells()


def test_thesis_preset_matches_published_design():
    study = load_study("thesis")
    assert study.replicates * sum(setting.fields[-1] for setting in study.settings) == 225_000
    assert [setting.model.theta.tolist() for setting in study.settings[:-1]] == [
        *([beta] for beta in (0.4, 0.6, 0.8, 0.82, 0.83)),
        *([0, beta, beta] for beta in (0.4, 0.8, 0.82)),
        *([alpha, beta_h, 0.8] for beta_h in (0.83, 0.4) for alpha in (0.1, 0.5, 1)),
    ]
    assert study.settings[-1].model.theta.tolist() == list(mrf.datasets.sisim_theta())
    for setting in study.settings:
        assert setting.model.sites == mrf.Lattice((64, 64), "torus")
        assert {1, 5, 10, 50, 100, 300} <= set(setting.fields)


def test_study_is_immutable():
    settings = [Setting("a", mrf.Ising((4, 4)))]
    study = Study("mine", settings)
    settings.clear()
    assert len(study.settings) == 1
    with pytest.raises(FrozenInstanceError):
        study.seed = 3
