"""Resolve arbitrary column names in a formula, and reject terms that formulaic would silently drop.

formulaic parses ``N-total`` as a difference and ``lambda`` as a Python keyword. So each column name is
replaced with a placeholder key such as ``__column0__``, and the names are restored in formulaic's output.
"""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import formulaic
import pandas as pd

from mrftext.files.columns import create_missing_column_error, find_columns, normalise_name

_KEY_PATTERN = r"__column\d+__"
#: Matches a name in backticks or in Q(), or text that is never substituted: a string literal or "np.".
_QUOTED_PATTERN = r"""`(?P<backticked>.*?)`|\bQ\(\s*["'](?P<quoted>.*?)["']\s*\)|".*?"|'.*?'|\bnp\."""
#: Matches a power, or a column times itself. Outside I(), these denote interactions and not arithmetic.
_POWER_PATTERN = re.compile(rf"\*\*\s*[\d.]+|({_KEY_PATTERN})\s*[*:]\s*\1")


class Formula(NamedTuple):
    """The right-hand side as written, the same with placeholder keys, and the column name for each key."""

    text: str
    code: str
    column_names: dict[str, str]

    @classmethod
    def parse_text(cls, text: str, table: pd.DataFrame) -> Self:
        """Match the column names of `table` literally, longest first. Only a numeric name needs backticks."""
        names = {normalize("NFC", str(name).strip()) for name in table.columns}
        non_identifiers = [name for name in names if not name.isidentifier() and re.search(r"[^\W\d]", name)]
        alternation = "|".join(map(re.escape, sorted(non_identifiers, key=len, reverse=True))) or "(?!)"
        name_pattern = rf"(?P<non_identifier>(?i:{alternation}))|(?P<identifier>[^\W\d]\w*)"
        unquoted_pattern = rf"(?<![\w.])(?:{name_pattern})(?!\w|\s*\(|\s*=[^=])"
        keys: dict[str, str] = {}

        def substitute_token(match: re.Match[str]) -> str:
            if match[0] == "^":
                return "**"
            if match.lastgroup is None:
                return match[0]
            name = match[match.lastgroup]
            if not find_columns(table, name):
                if match.lastgroup == "identifier":
                    return match[0]  # it may be a Python name, such as True
                raise create_missing_column_error(table, name)
            if match.lastgroup == "non_identifier":
                _reject_ambiguous_name(name, table)
            return keys.setdefault(name, f"__column{len(keys)}__")

        code = re.sub(rf"{_QUOTED_PATTERN}|\^|{unquoted_pattern}", substitute_token, normalize("NFC", text))
        return cls(text, code, {key: name for name, key in keys.items()})

    def restore_column_names(self, code: str) -> str:
        """Replace each placeholder key in `code` with its column name."""
        return re.sub(_KEY_PATTERN, lambda match: self.column_names.get(match[0], match[0]), code)

    def is_categorical(self, key: str) -> bool:
        """Return whether the formula contains C(key)."""
        return bool(re.search(rf"\bC\(\s*{key}\s*[,)]", self.code))

    def parse_terms(self) -> Any:
        """Return formulaic's terms. Raise if part of the formula would be silently dropped."""
        terms = formulaic.Formula(self.code)
        if not isinstance(terms, formulaic.SimpleFormula):
            raise ValueError("it must be one sum of terms, without ~ or |")
        for power in _POWER_PATTERN.finditer(self.code):
            code_without_power = self.code[: power.start()] + (power[1] or "") + self.code[power.end() :]
            if list(formulaic.Formula(code_without_power)) == list(terms):
                raise ValueError("outside I(), a power adds no term; write a square as I(x**2)")
        for key in self.column_names:
            if not any(key in str(term) for term in terms):
                raise ValueError(f"a minus sign only removes the term {key}; write a difference as I(x - y)")
        return terms


def split_response(formula: str, response: Hashable | None) -> tuple[Hashable, str]:
    """Return the response, from `response` or the left-hand side of `formula`, and the right-hand side."""
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string, such as 'altitude + habitat', not {formula!r}")
    left_side = ""
    right_side = formula
    if match := re.fullmatch(r"\s*(?:`(.*?)`|([^`~]*?))\s*~(.*)", formula, re.DOTALL):
        left_side = match[1] or match[2]
        right_side = match[3]
    if response is None and not left_side:
        raise ValueError("set response (--response) to the name of the response column")
    if response is not None and left_side and normalise_name(left_side) != normalise_name(response):
        raise ValueError(f"the formula has {left_side!r} before its ~, but the response is {response!r}")
    return left_side if response is None else response, right_side.strip() or "1"


def find_categorical_names(formula: str) -> list[str]:
    """Return the first argument of each C() in `formula`, without backticks, before the table is read."""
    matches = re.findall(r"\bC\(\s*(?:`(.*?)`|((?:[^(),]|\([^()]*\))+?))\s*[,)]", formula)
    return [backticked or plain for backticked, plain in matches]


def _reject_ambiguous_name(name: str, table: pd.DataFrame) -> None:
    """Raise if a column name such as a-b is also an expression in other columns."""
    operands = [operand.strip() for operand in re.split(r"[-+*/:^]", name)]
    if len(operands) > 1 and all(operand.isdecimal() or find_columns(table, operand) for operand in operands):
        raise ValueError(
            f"{name} may be the column of that name, or an expression in other columns; "
            "enclose each column name in backticks"
        )
