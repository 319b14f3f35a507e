"""Every page of the built book, rendered in an offline browser."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

DOCS = Path(__file__).parents[2] / "docs"
SOURCE_PAGES = sorted(
    path.relative_to(DOCS).with_suffix(".html").as_posix()
    for path in DOCS.rglob("*.rst")
    if not any(part.startswith("_") or part == "generated" for part in path.relative_to(DOCS).parts)
)
VIEWPORT_WIDTHS = {"desktop": 1280, "phone": 360}

# The page's prose, including collapsed sections. Source code is excluded, as it may contain backslashes.
GET_PROSE_JS = """() => {
    const copy = (document.querySelector("article") ?? document.body).cloneNode(true);
    copy.querySelectorAll("pre, code, script, style, mjx-assistive-mml").forEach(element => element.remove());
    return copy.textContent;
}"""
# MathJax shows a syntax error as merror, and an undefined command in red.
FIND_INVALID_FORMULAS_JS = """() => [...document.querySelectorAll(".math")]
    .filter(element => !element.querySelector("mjx-container")
        || element.querySelector("mjx-merror, merror, [mathcolor=red], [style*='color: red']"))
    .map(element => element.textContent)"""
FIND_BROKEN_IMAGES_JS = """() => Promise.all([...document.images].map(
    image => { image.loading = "eager"; return image.decode().then(() => null, () => image.src); }
)).then(sources => sources.filter(source => source !== null))"""
# The theme clips some overflow, so the root element's scrollWidth does not include it.
MEASURE_OVERFLOW_JS = """() => Math.max(
    ...[...document.querySelectorAll("html, .bd-article-container, article")]
        .map(element => element.scrollWidth - element.clientWidth)
)"""
FIND_OPEN_SOLUTIONS_JS = """() => [...document.querySelectorAll("div.solution")]
    .filter(element => element.offsetHeight > element.querySelector(".admonition-title").offsetHeight + 20)
    .map(element => element.querySelector(".admonition-title").textContent)"""


def open_page(page, path):
    page.goto(path.as_uri())
    page.evaluate("() => window.MathJax?.startup?.promise")


def find_rendering_errors(page):
    """Return the rendering errors of the open page at each width, by category."""
    errors = {
        "raw markup": re.findall(r"\\[a-zA-Z(\[]+|:[a-z:]+:`|``", page.evaluate(GET_PROSE_JS)),
        "invalid formulas": page.evaluate(FIND_INVALID_FORMULAS_JS),
        "broken images": page.evaluate(FIND_BROKEN_IMAGES_JS),
    }
    for name, width in VIEWPORT_WIDTHS.items():
        page.set_viewport_size({"width": width, "height": 800})
        errors[f"open solutions, {name}"] = page.evaluate(FIND_OPEN_SOLUTIONS_JS)
        collapsed_overflow = page.evaluate(MEASURE_OVERFLOW_JS)
        expanding_style = page.add_style_tag(content="div.solution * { height: auto !important; }")
        errors[f"horizontal overflow, {name}"] = (
            max(collapsed_overflow, page.evaluate(MEASURE_OVERFLOW_JS)) > 1
        )
        expanding_style.evaluate("style => style.remove()")
    return {category: error for category, error in errors.items() if error}


@pytest.mark.parametrize("name", SOURCE_PAGES)
def test_source_page_has_no_rendering_errors(book_directory, page, name):
    open_page(page, book_directory / name)
    assert not find_rendering_errors(page)


def test_generated_pages_have_no_rendering_errors(book_directory, page):
    paths = [*sorted(book_directory.glob("reference/generated/*.html")), book_directory / "genindex.html"]
    assert len(paths) > 50
    errors = {}
    for path in paths:
        open_page(page, path)
        errors[path.name] = find_rendering_errors(page)
    assert not {name: error for name, error in errors.items() if error}


@pytest.mark.parametrize(
    ("html", "category"),
    [
        (r"<p>\frac12</p>", "raw markup"),
        (r"<span class='math'>\(\nosuchcommand\)</span>", "invalid formulas"),
        (r"<span class='math'>\(x^1^2\)</span>", "invalid formulas"),
        ("<img src='data:image/png;base64,AAAA'>", "broken images"),
        (f"<p style='white-space: pre'>{'x' * 60}</p>", "horizontal overflow, phone"),
        (
            "<div class='solution'><p class='admonition-title'>a</p><p>b<br>c</p></div>",
            "open solutions, phone",
        ),
    ],
)
def test_find_rendering_errors_detects_each_category(book_directory, page, html, category):
    open_page(page, book_directory / "chapters/01-fields.html")
    page.locator("article").first.evaluate("(node, html) => node.insertAdjacentHTML('beforeend', html)", html)
    page.evaluate("() => MathJax.typesetPromise()")
    assert category in find_rendering_errors(page)


def test_solution_expands_on_click(book_directory, page):
    open_page(page, book_directory / "chapters/01-fields.html")
    page.locator("div.solution .admonition-title").first.click()
    page.wait_for_function(f"({FIND_OPEN_SOLUTIONS_JS})().length === 1")


@pytest.mark.parametrize("width", VIEWPORT_WIDTHS.values())
def test_search_links_to_chapter_containing_term(book_directory, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_page(page, book_directory / "search.html")
    search_input = page.locator(".bd-search-container input[name=q]")
    search_input.fill("Moussouris")
    search_input.press("Enter")
    page.locator("#search-results a[href*='02-hammersley-clifford']").first.click()
    assert "Hammersley" in page.title()
