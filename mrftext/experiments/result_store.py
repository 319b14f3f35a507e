"""The output directory of one study. It stays consistent if the process is killed, and rejects other studies.

Every file is written atomically, so it is either complete or absent. ``study.json`` is written first and
identifies the study that owns the directory. Each replicate is saved as soon as it finishes.

Any version of mrftext may resume a study, so each replicate stores the version that computed it. The key
``mrftext`` of ``study.json`` is the version that created the directory. It never changes, because it is
also the version of every replicate that stores none.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mrftext
from mrftext._atomic import remove_temporary_files, write_atomically
from mrftext.experiments.replicate import ReplicateResult
from mrftext.experiments.study import Setting, Study
from mrftext.models.base import Model

#: Incremented when a file or a column changes its meaning, but not for a new optional key.
FORMAT_VERSION = 1
RECORD_FILE_NAME = "study.json"
#: Every other name that a study writes. Its directory may also contain files with other names.
OUTPUT_NAMES = (
    "replicates", "figures", "report.html", "estimates.csv", "summary.csv", "settings.csv",
    "efficiency.csv", "comparisons.csv", "pictures.csv", "claims.csv", "timings.csv",
)  # fmt: skip
#: These keys affect no estimate, so they may be edited between runs.
_EDITABLE_KEYS = ("description", "group")
#: The optional key of ``study.json`` that maps each package version to its number of replicates.
_VERSION_COUNTS_KEY = "replicates_by_version"
#: These keys record which versions computed the results, and are not part of the study's identity.
_PROVENANCE_KEYS = ("mrftext", _VERSION_COUNTS_KEY)


class ResultStore:
    """Saves and loads the replicates of `study`. Raises if `directory` contains other results."""

    def __init__(self, directory: Path, study: Study) -> None:
        self.directory = directory
        self.record = create_record(study)
        if directory.exists() and not directory.is_dir():
            raise NotADirectoryError(f"{directory} is a file; the output of a study must be a directory")
        directory.mkdir(parents=True, exist_ok=True)
        if (directory / RECORD_FILE_NAME).exists():
            self._merge_stored_record()
        elif existing_names := [name for name in OUTPUT_NAMES if (directory / name).exists()]:
            raise FileExistsError(
                f"{directory} contains {existing_names[0]} but no {RECORD_FILE_NAME}; "
                "choose another directory"
            )

    def initialise_directory(self) -> None:
        """Write ``study.json``, which reserves the directory, and remove a killed run's temporary files."""
        try:
            self._write_record(overwrite=False)
        except FileExistsError:  # from an earlier run, or from a concurrent one
            self._merge_stored_record()
            self._write_record(overwrite=True)
        for directory in (self.directory, self.directory / "replicates", self.directory / "figures"):
            directory.mkdir(exist_ok=True)
            remove_temporary_files(directory)

    def save_replicate(self, setting_index: int, replicate_index: int, result: ReplicateResult) -> None:
        """Write `result` to its ``.npz`` file."""
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **result._asdict())
        write_atomically(self._get_replicate_path(setting_index, replicate_index), buffer.getvalue())

    def load_replicate(self, setting_index: int, replicate_index: int) -> ReplicateResult | None:
        """Return a saved replicate, or None if it is absent or corrupt, as after a power failure."""
        path = self._get_replicate_path(setting_index, replicate_index)
        try:
            with path.open("rb") as file, np.load(file) as archive:
                arrays = {"version": np.array(self.record["mrftext"]), **archive}
                return ReplicateResult(*(arrays[name] for name in ReplicateResult._fields))
        except FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error:
            return None

    def save_version_counts(self, results: Iterable[ReplicateResult]) -> None:
        """Store each version's number of `results` in ``study.json``, so `redraw` needs no replicates."""
        counts = Counter(str(result.version) for result in results)
        self.record.pop(_VERSION_COUNTS_KEY, None)
        if counts != get_version_counts(self.record):
            self.record[_VERSION_COUNTS_KEY] = dict(sorted(counts.items()))
        self._write_record(overwrite=True)

    def _write_record(self, *, overwrite: bool) -> None:
        text = json.dumps(self.record, indent=2, ensure_ascii=False) + "\n"
        write_atomically(self.directory / RECORD_FILE_NAME, text.encode(), overwrite=overwrite)

    def _get_replicate_path(self, setting_index: int, replicate_index: int) -> Path:
        return self.directory / "replicates" / f"{setting_index:03}-{replicate_index:05}.npz"

    def _merge_stored_record(self) -> None:
        """Copy the provenance keys from ``study.json``; raise `FileExistsError` if it is another study's."""
        stored_record = read_record(self.directory)
        self.record |= {key: stored_record[key] for key in _PROVENANCE_KEYS if key in stored_record}
        if difference := next(_iterate_differences(stored_record, self.record, ""), None):
            raise FileExistsError(
                f"{self.directory} contains a different study ({difference}); choose another directory"
            )


def read_record(directory: Path) -> dict[str, Any]:
    """Return the contents of ``study.json``, or raise ValueError if its format is unsupported."""
    path = directory / RECORD_FILE_NAME
    try:
        record = json.loads(path.read_bytes())
        format_version = record["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is not the record of a study; choose another directory") from error
    if format_version != FORMAT_VERSION:
        raise ValueError(
            f"{directory} is in format {format_version!r}; this mrftext reads only format {FORMAT_VERSION}"
        )
    if not isinstance(record.get("mrftext"), str):
        raise ValueError(f"{path} has no package version under the key 'mrftext'")
    return record


def get_version_counts(record: dict[str, Any]) -> dict[str, int]:
    """Return the number of replicates, over all settings, that each package version computed."""
    replicate_count = record["replicates"] * len(record["settings"])
    return record.get(_VERSION_COUNTS_KEY, {record["mrftext"]: replicate_count})


def create_record(study: Study) -> dict[str, Any]:
    """Return the contents of ``study.json``: every input that determines the estimates, and the labels."""
    return {
        "format": FORMAT_VERSION,
        "mrftext": mrftext.__version__,
        "name": study.name,
        "description": study.description,
        "seed": study.seed,
        "replicates": study.replicates,
        "settings": [_serialise_setting(setting) for setting in study.settings],
    }


def _serialise_setting(setting: Setting) -> dict[str, Any]:
    model = setting.model
    return {
        "name": setting.name,
        "group": setting.group,
        "model": type(model).__name__,
        "sites": str(model.sites),
        "parameters": dict(zip(model.names, model.theta.tolist())),
        "structure": _compute_fingerprint(model),
        "estimators": list(setting.estimators),
        "fields": list(setting.fields),
        "scored_fields": setting.scored_fields,
        "refit_pictures": list(setting.refit_pictures),
    }


def _compute_fingerprint(model: Model) -> str:
    """Return a digest of what the class name omits: the cliques, weights, region and fixed sites."""
    arrays: list[Any] = [model.offset.free, model.offset.background]
    for polynomial in (model.polynomial, *model.gradient):
        arrays.append(len(polynomial.terms))
        for term in polynomial.terms:
            arrays += [term.cliques, term.potential, term.coefficient]
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(np.shape(array)).encode() + np.asarray(array, "<f8").tobytes())
    return digest.hexdigest()[:16]


def _iterate_differences(stored: Any, requested: Any, key_path: str) -> Iterator[str]:
    """Yield a description of each difference between the values of two records at `key_path`."""
    if isinstance(stored, dict) and isinstance(requested, dict):
        for key in requested | stored:
            if key not in _EDITABLE_KEYS or key_path.endswith("parameters"):
                child_path = f"{key_path} {key}".strip()
                yield from _iterate_differences(stored.get(key), requested.get(key), child_path)
    elif key_path == "settings" and isinstance(stored, list):
        yield from _iterate_differences(len(stored), len(requested), "number of settings")
        for number, (stored_setting, requested_setting) in enumerate(zip(stored, requested), 1):
            yield from _iterate_differences(stored_setting, requested_setting, f"setting {number}")
    elif stored != requested:
        yield f"{key_path}: stored {stored!r}, requested {requested!r}"
