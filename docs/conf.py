"""Sphinx settings for the book. Neither building it nor reading it needs a network."""

import doctest
import tomllib
from pathlib import Path

import mrftext

project = "mrftext"
author = "The mrftext developers"
copyright = "the mrftext developers"
version = release = mrftext.__version__
language = "en"

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "sphinx.ext.mathjax",
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx-mathjax-offline",
    "sphinx_copybutton",
    "sphinx_exercise",
    "sphinx_multitoc_numbering",
    "sphinx_proof",
    "sphinx_togglebutton",
    "sphinxcontrib.bibtex",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
numfig = True

html_static_path = ["_static"]
html_css_files = ["book.css"]
html_theme = "sphinx_book_theme"
html_title = "mrftext"
# Without a default, the theme logs an error in the console of every page.
html_context = {"default_mode": "auto"}
# A browser will not fetch the excerpts from a book that is opened as files.
html_show_search_summary = False
html_theme_options = {"home_page_in_toc": True, "use_download_button": False, "navbar_persistent": []}

autodoc_typehints = "none"
numpydoc_show_class_members = False
# Only the listed members of a class are published.
members_path = Path(__file__).parent / "reference/members.toml"
autosummary_context = {"public_members": tomllib.loads(members_path.read_text(encoding="utf-8"))}

bibtex_bibfiles = sorted(
    f"bibliography/{path.name}" for path in Path(__file__).parent.glob("bibliography/*.bib")
)
bibtex_default_style = "plain"
bibtex_reference_style = "author_year"

# The same flags as pytest's, so that an example passes under both or neither.
doctest_default_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

copybutton_prompt_text = r">>> |\.\.\. ?|\$ "
copybutton_prompt_is_regexp = True

# A solution is folded by giving it `:class: dropdown`.
togglebutton_hint = "Show"
togglebutton_hint_hide = "Hide"

plot_formats = [("png", 150)]
plot_rcparams = {"figure.constrained_layout.use": True, "font.size": 10, "axes.titlesize": 10}
plot_apply_rcparams = True
# Matplotlib's own template makes one figure for HTML and one for print, so the numbers go 1, 3, 5.
plot_template = """
{{ source_code }}

{% for image in images %}
.. figure:: {{ build_dir }}/{{ image.basename }}.png
      {% for option in options -%}
      {{ option }}
      {% endfor %}

{{ caption }}
{%- if src_name and caption.strip() %}
      (:download:`script <{{ build_dir }}/{{ src_name }}>`)
{% endif %}
{% endfor %}
"""
