"""Read a study from a TOML file, such as one of the presets (guide: *Studies*)."""

import os
import tomllib
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from mrftext import datasets
from mrftext.experiments._validation import check_known_values, prefix_errors, validate_sequence
from mrftext.experiments.claims import Check, Claim
from mrftext.experiments.study import Setting, Study
from mrftext.models import CliqueModel, ExtendedIsing, Ising, Model, Pairwise, Sisim
from mrftext.theory.lattice import Lattice

type TomlTable = dict[str, Any]

#: Each model's class, and the keys that it requires besides those of its lattice.
MODELS: dict[str, tuple[Callable[..., Model], tuple[str, ...]]] = {
    "ising": (Ising, ()),
    "extended-ising": (ExtendedIsing, ()),
    "sisim": (Sisim, ()),
    "pairwise": (Pairwise, ("offsets",)),
    "clique": (CliqueModel, ("cliques",)),
}
_MODEL_KEYS = ("model", "shape", "boundary", "parameters", "offsets", "cliques")
#: The keys of a setting for which the top level of the file may give a default.
_INHERITED_KEYS = (
    *_MODEL_KEYS,
    *(field.name for field in fields(Setting) if field.name not in ("name", "model")),
)
_PRESET_DIRECTORY = files("mrftext.experiments") / "presets"


def list_presets() -> list[str]:
    """Return the names of the studies that the package includes."""
    file_names = [file.name for file in _PRESET_DIRECTORY.iterdir()]
    return sorted(name.removesuffix(".toml") for name in file_names if name.endswith(".toml"))


def load_study(name_or_path: str | os.PathLike[str]) -> Study:
    """Return a preset, or the study that a TOML file specifies.

    Parameters
    ----------
    name_or_path : str or path
        The name of a preset, such as ``"quick"`` or ``"thesis"``, or the path of a TOML file in UTF-8.

    Examples
    --------
    >>> from mrftext.experiments import load_study
    >>> load_study("quick").settings[0].estimators
    ('mple', 'mgple2', 'mgple3')
    """
    if not isinstance(name_or_path, str | os.PathLike):
        raise TypeError(f"name_or_path must be a preset's name or a TOML file's path, not {name_or_path!r}")
    path = Path(name_or_path)
    if name_or_path in list_presets():
        contents = (_PRESET_DIRECTORY / f"{path}.toml").read_bytes()
    elif path.is_file():
        contents = path.read_bytes()
    else:
        raise FileNotFoundError(f"{path} is neither a file nor a preset ({', '.join(list_presets())})")
    with prefix_errors(str(path)):
        try:
            table = tomllib.loads(contents.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError("a TOML file must be encoded in UTF-8; save it with that encoding") from error
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"the file is not valid TOML: {error}") from error
        return _parse_study({"name": path.stem} | table)


def _parse_study(table: TomlTable) -> Study:
    _check_keys(table, [*_list_field_names(Study), *_INHERITED_KEYS], ["settings"])
    defaults = {key: table.pop(key) for key in _INHERITED_KEYS if key in table}
    settings = _parse_tables("setting", table.pop("settings"), partial(_parse_setting, defaults))
    claims = _parse_tables("claim", table.pop("claims", []), _parse_claim)
    return Study(settings=settings, claims=claims, **table)


def _parse_setting(defaults: TomlTable, overrides: TomlTable) -> Setting:
    table = defaults | overrides
    _check_keys(table, ["name", *_INHERITED_KEYS], ["model", "shape"])
    model = _parse_model({key: table.pop(key) for key in _MODEL_KEYS if key in table}, overrides)
    parameter_text = ", ".join(f"{name} {value:g}" for name, value in zip(model.names, model.theta))
    return Setting(table.pop("name", f"{type(model).__name__} {parameter_text}"), model, **table)


def _parse_model(table: TomlTable, explicit_keys: Collection[str]) -> Model:
    """Return the model of a setting. `explicit_keys` are those that it did not inherit."""
    check_known_values("model", [table["model"]], MODELS)
    model_class, required_keys = MODELS[table["model"]]
    _check_keys(table, _MODEL_KEYS, required_keys)
    for key in ("offsets", "cliques"):
        if key in explicit_keys and key not in required_keys:
            raise ValueError(f"the model {table['model']!r} takes no {key}")
    if not isinstance(table.get("cliques", {}), dict | list):
        raise TypeError(f"cliques must be a table of lists of offsets, not {table['cliques']!r}")
    sites = Lattice(validate_sequence("shape", table["shape"], int), table.get("boundary", "free"))
    model = model_class(sites, *(table[key] for key in required_keys))
    values = table.get("parameters", {})
    if values == "fitted" and model_class is Sisim:
        values = dict(zip(model.names, datasets.sisim_theta()))
    if not isinstance(values, dict):
        raise TypeError(f"parameters must be a table, such as {{ {model.names[0]} = 0.4 }}, not {values!r}")
    check_known_values("parameter", values, model.names)
    for name, value in values.items():
        if isinstance(value, bool):
            raise TypeError(f"{name} must be a number, not a boolean")
    return model.with_params(**values)


def _parse_claim(table: TomlTable) -> Claim:
    _check_keys(table, _list_field_names(Claim), ["statement", "checks"])
    return Claim(checks=_parse_tables("check", table.pop("checks"), _parse_check), **table)


def _parse_check(table: TomlTable) -> Check:
    _check_keys(table, _list_field_names(Check), ["measure"])
    return Check(**table)


def _parse_tables[Item](item_name: str, tables: Any, parse_table: Callable[[TomlTable], Item]) -> list[Item]:
    """Parse an array of tables. An error's message starts with `item_name` and the table's number."""
    if isinstance(tables, dict):
        raise TypeError(f"{item_name}s must be a list of tables: use double brackets, as in [[{item_name}s]]")
    items = []
    for number, table in enumerate(validate_sequence(f"{item_name}s", tables, dict, can_be_empty=True), 1):
        with prefix_errors(f"{item_name} {number}"):
            items.append(parse_table(table))
    return items


def _list_field_names(dataclass_type: Any) -> list[str]:
    return [field.name for field in fields(dataclass_type)]


def _check_keys(table: TomlTable, allowed_keys: Collection[str], required_keys: Collection[str]) -> None:
    check_known_values("key", table, allowed_keys)
    for key in required_keys:
        if key not in table:
            raise ValueError(f"the key {key!r} is missing")
