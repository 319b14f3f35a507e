"""Match the site labels of an adjacency to the rows of a table.

A labelled adjacency may have sites with no row, and an edge list may omit the islands. If a column and
the labels each have a value that the other lacks, the cause may be a misspelling, so that is no match.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrftext._arguments import Array
from mrftext.files.columns import find_columns, format_row_name, get_column, normalise_name
from mrftext.files.neighbours.labelled_graph import LabelledGraph, LabelSet

_INDEX_NAME = "the index"
_ID_COLUMN_REMEDY = "set id_column (--id-column) to the column that holds them"


class LabelMatch(NamedTuple):
    """Each row's index in the adjacency (-1 for an unlisted island), a description, and the column used."""

    indices: Array
    description: str
    column_name: Hashable | None = None


class _Candidate(NamedTuple):
    """A column or the index of the table, with the canonical form of each value."""

    name: Hashable
    values: pd.Series | pd.Index
    keys: list[str]


def match_labels(
    table: pd.DataFrame, adjacency: LabelledGraph, replicate_rows: list[Array], id_column: Hashable | None
) -> LabelMatch | None:
    """Return the match by label, or None if the rows are to be taken in the order of the sites."""
    label_sets = adjacency.label_sets
    if id_column is not None and not label_sets:
        raise ValueError(f"id_column={id_column!r} requires an adjacency with labels, but this one has none")
    if id_column is None and adjacency.kind == "list" and find_columns(table, label_sets[0].name):
        id_column = label_sets[0].name  # from the header of a GAL file
    candidates = _list_candidates(table, replicate_rows, id_column) if label_sets else []
    matcher = _Matcher(table, adjacency.kind, replicate_rows, is_required=id_column is not None)
    if adjacency.kind == "polygons":
        return _match_polygons(matcher, label_sets, candidates)
    # R often names only the rows of a matrix, so they take precedence, unless they are row numbers.
    row_label_sets = [item for item in label_sets[1:] if _find_first_number(item.labels) is None]
    for label_set in row_label_sets + label_sets[:1]:
        if match := matcher.select_match([(label_set, candidate) for candidate in candidates]):
            return match
    return None if adjacency.kind == "matrix" else _match_row_numbers(adjacency, replicate_rows)


def _list_candidates(
    table: pd.DataFrame, replicate_rows: list[Array], id_column: Hashable | None
) -> list[_Candidate]:
    """Return `id_column`, or else the index and each column whose values are mostly distinct in a field."""
    has_index = table.index.name not in ("line", "position")
    columns: list[tuple[Hashable, pd.Series | pd.Index]] = [(_INDEX_NAME, table.index)] if has_index else []
    if id_column is None:
        min_count = 0.75 * max(map(len, replicate_rows))
        columns += [
            (name, column)
            for name, column in table.items()
            if str(column.dtype) != "geometry" and column.astype(str).nunique() >= min_count
        ]
    elif not has_index or id_column != table.index.name:
        columns = [(id_column, get_column(table, id_column))]
    return [_Candidate(name, values, _normalise_labels(values)) for name, values in columns]


class _Matcher(NamedTuple):
    """Compares label sets with columns. `is_required` is true if the user or the file named the column."""

    table: pd.DataFrame
    kind: str
    replicate_rows: list[Array]
    is_required: bool

    def select_match(self, pairs: list[tuple[LabelSet, _Candidate]]) -> LabelMatch | None:
        """Return the match that `pairs` agree on, if any. Raise if it is ambiguous or only partial."""
        matches: dict[bytes, LabelMatch] = {}
        error_messages = []
        for label_set, candidate in pairs:
            indices = _find_label_indices(label_set.labels, candidate)
            is_duplicate = self._find_duplicates(indices, candidate)
            is_unmatched = is_duplicate | (indices < 0)
            is_label_used = np.isin(np.arange(len(label_set.labels)), indices)
            has_islands = self.kind == "edges" and is_label_used.all() and not is_duplicate.any()
            is_bijective = is_label_used.all() and not is_unmatched.any()
            if not is_bijective and self._may_be_row_numbers(label_set, candidate):
                is_default_index = _find_first_number(candidate.values) == 0
                if not is_unmatched.any() or (is_default_index and self.kind != "matrix"):
                    continue
            elif has_islands or not is_unmatched.any():
                matches.setdefault(indices.tobytes(), _describe_match(label_set, candidate, indices))
                continue
            if self.is_required or self._is_near_match(indices, is_unmatched, label_set.labels):
                unused_labels = [label_set.labels[k] for k in np.flatnonzero(~is_label_used)[:1]]
                error_messages.append(self._format_mismatch(candidate, is_unmatched, unused_labels))
        if len(matches) > 1:
            alternatives = " or ".join(match.description for match in matches.values())
            raise ValueError(f"the adjacency's labels may be {alternatives}; {_ID_COLUMN_REMEDY}")
        if error_messages and not matches:
            raise ValueError(error_messages[0])
        return next(iter(matches.values()), None)

    def _find_duplicates(self, indices: Array, candidate: _Candidate) -> Array:
        """Return the mask of the rows that repeat a site, or an unmatched value, of their field."""
        site_codes = np.where(indices >= 0, indices, -1 - np.unique(candidate.keys, return_inverse=True)[1])
        is_duplicate = np.zeros(len(indices), bool)
        for rows in self.replicate_rows:
            is_duplicate[rows] = pd.Index(site_codes[rows]).duplicated()
        return is_duplicate

    def _may_be_row_numbers(self, label_set: LabelSet, candidate: _Candidate) -> bool:
        """Return whether an unnamed index may overlap the labels only because both count rows."""
        if candidate.name != _INDEX_NAME or candidate.values.name is not None:
            return False
        numbers = _parse_numbers(label_set.labels)
        is_default_index = _find_first_number(candidate.values) == 0
        return numbers is not None and (is_default_index or numbers.min() == 1)

    def _is_near_match(self, indices: Array, is_unmatched: Array, labels: Sequence[Hashable]) -> bool:
        """Return whether 3/4 of the rows match, unless a match by position applies and agrees with them."""
        if 4 * is_unmatched.sum() > len(indices):
            return False
        if self.kind != "matrix" and _parse_numbers(labels) is None:
            return True
        return not all(
            len(rows) == len(labels) and (np.diff(indices[rows][~is_unmatched[rows]]) > 0).all()
            for rows in self.replicate_rows
        )

    def _format_mismatch(
        self, candidate: _Candidate, is_unmatched: Array, unused_labels: list[Hashable]
    ) -> str:
        position = int(is_unmatched.argmax())
        extent = "most" if 2 * is_unmatched.sum() < len(is_unmatched) else "few or none"
        unused_text = "".join(f", and the label {str(label)!r} has no row" for label in unused_labels)
        island_remedy = ", or list an island with an empty second cell" if self.kind == "edges" else ""
        return (
            f"{candidate.name} holds {extent} of the adjacency's labels, but "
            f"{str(candidate.values.tolist()[position])!r} at {format_row_name(self.table, position)} is a "
            f"duplicate or is not among them{unused_text}; correct it{island_remedy}"
        )


def _match_polygons(
    matcher: _Matcher, label_sets: list[LabelSet], candidates: list[_Candidate]
) -> LabelMatch | None:
    """Match the polygons' columns, or else their index. Numbers match only a column of the same name."""
    text_sets = [item for item in label_sets if isinstance(item.labels[0], str)]
    pairs = [
        (label_set, candidate)
        for label_set in label_sets
        for candidate in candidates
        if label_set.name is not None and normalise_name(label_set.name) == _get_candidate_name(candidate)
    ]
    if not (pairs and matcher.is_required):
        other_sets = (label_sets[1:] or label_sets) if matcher.is_required else text_sets
        pairs += [(label_set, candidate) for label_set in other_sets for candidate in candidates]
    if match := matcher.select_match(pairs):
        return match
    if text_sets:
        raise _create_unmatched_error(text_sets[0])
    match = matcher.select_match([(label_sets[0], item) for item in candidates if item.name == _INDEX_NAME])
    indices = np.empty(len(matcher.table), np.intp) if match is None else match.indices
    if match is None:
        for rows in matcher.replicate_rows:
            indices[rows] = np.arange(len(rows))
    _reject_conflicting_identifiers(label_sets[1:], candidates, indices)
    return match


def _reject_conflicting_identifiers(
    label_sets: list[LabelSet], candidates: list[_Candidate], expected_indices: Array
) -> None:
    """Raise if a column holds one of `label_sets`, and assigns other sites than `expected_indices`."""
    for label_set in label_sets:
        for candidate in candidates:
            indices = _find_label_indices(label_set.labels, candidate)
            if candidate.name != _INDEX_NAME and indices.min() >= 0 and (indices != expected_indices).any():
                raise ValueError(
                    f"the column {candidate.name} holds the polygons' {label_set.name}, in another order; "
                    f"set id_column (--id-column) to {candidate.name}, or drop that column if it is unrelated"
                )


def _get_candidate_name(candidate: _Candidate) -> str:
    return normalise_name(candidate.values.name)


def _match_row_numbers(adjacency: LabelledGraph, replicate_rows: list[Array]) -> LabelMatch:
    """Match labels that no column holds, which must then be the row numbers of each field."""
    label_set = adjacency.label_sets[0]
    numbers = _parse_numbers(label_set.labels)
    row_count = len(replicate_rows[0])
    # The values of an identifier column need not follow the rows, unless they are listed in order.
    if numbers is None or (label_set.name is not None and _find_first_number(label_set.labels) is None):
        raise _create_unmatched_error(label_set)
    starts = [start for start in (0, 1) if start <= numbers.min() and numbers.max() < start + row_count]
    is_complete = adjacency.kind == "edges" or len(numbers) == row_count
    if not starts or not is_complete or any(len(rows) != row_count for rows in replicate_rows):
        raise ValueError(
            f"the adjacency has {len(numbers):,} sites, labelled {numbers.min()} to {numbers.max()}, which "
            f"no column of the table holds, and which do not number the {row_count:,} rows of each field; "
            f"{_ID_COLUMN_REMEDY}"
        )
    if len(starts) > 1:
        raise ValueError(
            f"the edge list may number the rows from 0 or from 1, since it has neither 0 nor {row_count}; "
            f"list the islands with an empty second cell, or {_ID_COLUMN_REMEDY}"
        )
    indices = np.empty(row_count * len(replicate_rows), np.intp)
    indices[np.array(replicate_rows)] = pd.Index(numbers - starts[0]).get_indexer(pd.RangeIndex(row_count))
    return LabelMatch(indices, f"in the order of the rows, numbered from {starts[0]}")


def _create_unmatched_error(label_set: LabelSet) -> ValueError:
    examples = ", ".join(repr(str(label)) for label in label_set.labels[:3])
    source = "" if label_set.name is None else f" from {label_set.name}"
    return ValueError(
        f"no column of the table holds the adjacency's labels{source}, such as {examples}; add one, or "
        f"{_ID_COLUMN_REMEDY}"
    )


def _describe_match(label_set: LabelSet, candidate: _Candidate, indices: Array) -> LabelMatch:
    """Return the match, whose description gives the first value that is not spelled exactly as its label."""
    description = f"matched to {candidate.name}"
    for value, index in zip(candidate.values, indices):
        if index >= 0 and str(value) != str(label := label_set.labels[index]):
            description += f", taking {str(value)!r} for {str(label)!r}"
            break
    return LabelMatch(indices, description, None if candidate.name == _INDEX_NAME else candidate.name)


def _find_label_indices(labels: Sequence[Hashable], candidate: _Candidate) -> Array:
    """Return the index of each value among `labels`, or -1. Spelling is exact if normalisation merges two."""
    label_keys = _normalise_labels(labels)
    keys = candidate.keys
    if len(set(label_keys)) < len(set(map(str, labels))):
        label_keys = [str(label).strip() for label in labels]
        keys = [str(value).strip() for value in candidate.values]
    label_indices = {key: index for index, key in enumerate(label_keys)}
    return np.array([label_indices.get(key, -1) for key in keys])


def _normalise_labels(labels: Iterable[Hashable]) -> list[str]:
    """Return a canonical string for each label, since programs convert the code 01001 to 1001 or 1001.0."""
    texts = [str(label).strip().removesuffix(".0") for label in labels]
    return [str(int(text)) if text.isdecimal() else normalise_name(text) for text in texts]


def _parse_numbers(labels: Iterable[Hashable]) -> Array | None:
    """Return `labels` as integers, or None unless they are distinct and non-negative integers."""
    keys = _normalise_labels(labels)
    is_valid = all(key.isdecimal() and len(key) < 19 for key in keys) and len(set(keys)) == len(keys)
    return np.array(list(map(int, keys))) if is_valid else None


def _find_first_number(labels: Iterable[Hashable]) -> int | None:
    """Return 0 or 1 if `labels` are the consecutive integers from it, and otherwise None."""
    numbers = _parse_numbers(labels)
    if numbers is None or numbers[0] > 1 or (np.diff(numbers) != 1).any():
        return None
    return int(numbers[0])
