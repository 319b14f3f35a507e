"""Text and HTML representations of results, for notebooks and the Python prompt."""

from html import escape

lazy import pandas as pd


class PlainText(str):
    """A string whose repr has no quotes or escapes, so that it is displayed as `print` writes it."""

    def __repr__(self) -> str:
        return str(self)


def format_html_table(title: str, values: pd.Series, heading: str) -> str:
    """Return HTML for `title` and a column of `values` under `heading`. User-defined names are escaped."""
    table = values.to_frame(heading).to_html(float_format="{:.6g}".format, border=0)
    # These classes stop MathJax from reading a name such as "$ per $" as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(title)}</p>\n{table}</div>'
