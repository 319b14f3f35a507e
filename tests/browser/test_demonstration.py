"""The demonstration page, tested through its URL, its controls and its rendered pixels."""

from urllib.parse import parse_qsl, urlencode, urlsplit

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import expit

import mrftext as mrf

pytestmark = pytest.mark.browser

VARIANTS = [(coding, centred) for centred in (False, True) for coding in [(-0.5, 0.5), (0, 1)]]
SEEDED_RANDOM_JS = """{
  let state = 1;
  Math.random = () => {
    let z = (state = (state + 0x9e3779b9) | 0);
    z = Math.imul(z ^ (z >>> 16), 0x21f0aaad);
    z = Math.imul(z ^ (z >>> 15), 0x735a2d97);
    return ((z ^ (z >>> 15)) >>> 0) / 2 ** 32;
  };
}"""
#: The page samples for some milliseconds of each frame. Slowing the clock reduces repaints in a long run.
SLOW_CLOCK_JS = """{
  const now = performance.now.bind(performance);
  window.clockDivisor = 1;
  performance.now = () => now() / window.clockDivisor;
}"""
READ_PIXELS_JS = """canvases => canvases.map(canvas => {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  return Array.from(copy.getImageData(0, 0, canvas.width, canvas.height).data);
})"""
#: The maximum error from quantising a probability to 8 bits.
QUANTISATION_ERROR = 0.5 / 255 + 1e-9


@pytest.fixture
def open_demo(page, book_directory):
    page.add_init_script(SEEDED_RANDOM_JS + SLOW_CLOCK_JS)
    page.set_default_timeout(120_000)

    def open_with_settings(**settings):
        uri = (book_directory / "chapters/16-demonstration.html").as_uri()
        page.goto(f"{uri}?{urlencode(settings)}")
        wait_for_sweeps(page, 1)

    return open_with_settings


def get_sweep_count(page):
    return int(page.text_content("#demo-sweeps"))


def wait_for_sweeps(page, count):
    page.evaluate(f"window.clockDivisor = {25 if count - get_sweep_count(page) > 100 else 1}")
    page.wait_for_function(f"document.getElementById('demo-sweeps').textContent >= {count}")
    page.evaluate("window.clockDivisor = 1")


def wait_for_frames(page, count):
    page.evaluate(
        f"async () => {{ for (let k = 0; k < {count}; k++) await new Promise(requestAnimationFrame) }}"
    )


def read_pixels(page, selector):
    pixels = np.array(page.eval_on_selector_all(f"{selector} canvas", READ_PIXELS_JS)) / 255
    side = round(np.sqrt(pixels.shape[1] / 4))
    return pixels.reshape(-1, side, side, 4)


def read_probability_maps(page, selector=".marginals"):
    """Decode probabilities from the rendered pixels, with NaN for grey."""
    red, _, blue, _ = np.moveaxis(read_pixels(page, selector), -1, 0)
    return np.where(np.isclose(blue, 0.4), red, np.nan)


def get_control_values(page):
    return page.eval_on_selector_all(
        "#demo [name]", "all => Object.fromEntries(all.map(c => [c.name, c.value]))"
    )


def create_models(size, structure, b0, b1, b2, lam, neighbours):
    """Return the four variants, implemented from the chapter's description and not from the page's Python."""
    row, column = np.indices((size, size))
    # Offsets from the centre, in half sites.
    horizontal_offset = 2 * column + 1 - size
    vertical_offset = size - 1 - 2 * row
    is_inside = 5 * np.maximum(abs(horizontal_offset), abs(vertical_offset)) <= 2 * size
    s1, s2 = (
        (0.5 + offset / (2 * size) if structure == "smooth" else 5 * offset / (2 * size) * is_inside)
        for offset in (horizontal_offset, vertical_offset)
    )
    arguments = ((size, size), {"s1": s1, "s2": s2}, [b0, b1, b2], lam)
    return [
        mrf.Autologistic(*arguments, coding=coding, centred=centred, neighbours=neighbours)
        for coding, centred in VARIANTS
    ]


def execute_page_code(page, monkeypatch):
    """Execute the page's Python code. Return its namespace, and its images by row."""
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    namespace = {}
    exec(page.text_content("#demo-python"), namespace)
    plt.close("all")
    return namespace, np.array([[ax.images[0].get_array() for ax in row] for row in namespace["axes"]])


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 5, "structure": "smooth", "b0": -2.5, "b1": 3, "b2": 0.5, "lam": 1.2, "neighbours": 4},
        {"size": 5, "structure": "box", "b0": -1.2, "b1": 1.5, "b2": -0.7, "lam": 0.6, "neighbours": 8},
        {"size": 4, "structure": "smooth", "b0": 0.4, "b1": -1, "b2": 3, "lam": -1, "neighbours": 8},
    ],
    ids=["smooth", "box", "repelling"],
)
def test_marginals_match_exact_model_and_differ_from_perturbed_models(page, open_demo, settings):
    open_demo(**settings)
    wait_for_sweeps(page, 100_000)
    rendered = read_probability_maps(page)
    # At least 150,000 sweeps are averaged. With a standard deviation of 0.3 and an autocorrelation time
    # of 3, the standard error is 0.0013.
    tolerance = QUANTISATION_ERROR + 0.005
    for actual, model in zip(rendered, create_models(**settings), strict=True):
        assert abs(actual - mrf.marginals(model)).max() < tolerance
        perturbed_model = model.with_params(intercept=settings["b0"] + 0.1)
        assert abs(actual - mrf.marginals(perturbed_model)).max() > tolerance
    perturbed_marginals = [
        mrf.marginals(model) for model in create_models(**settings | {"lam": 1.03 * settings["lam"]})
    ]
    assert abs(rendered - perturbed_marginals).max() > tolerance


@pytest.mark.parametrize(("lam", "neighbours"), [(3, 4), (-3, 4), (3, 8)])
def test_marginals_average_over_both_phases(page, open_demo, lam, neighbours):
    open_demo(show="one", size=32, b0=0, b1=0, b2=0, lam=lam, neighbours=neighbours)
    wait_for_sweeps(page, 3000)
    assert abs(read_probability_maps(page) - 0.5).max() < 0.06


def test_sampler_reaches_phase_separated_configuration(page, open_demo):
    # Splitting into a half in state 0 and a half in state 1 raises log q by 288 through the external field
    # and lowers it by 142 at the interface, so that configuration dominates. Neither single-site updates
    # nor whole-lattice cluster updates reach it from a constant field.
    open_demo(show="one", size=48, b0=-0.5, b1=1, b2=0, lam=2, neighbours=8)
    wait_for_sweeps(page, 5000)
    [rendered] = read_probability_maps(page)
    assert rendered[:, :12].max() < 0.1
    assert rendered[:, -12:].min() > 0.9


def test_unconverged_sites_are_rendered_grey(page, open_demo):
    open_demo(show="one", size=48, structure="random", b0=0, b1=1, b2=1, lam=-3, neighbours=8)
    wait_for_sweeps(page, 200)
    page.click("#demo-pause")
    assert np.isnan(read_probability_maps(page)).any()
    assert "grey" in page.text_content(".marginals .summary")


def test_mean_of_draws_matches_exact_marginals(page, open_demo):
    settings = {"size": 16, "structure": "smooth", "b0": -2, "b1": 3, "b2": 0, "lam": 0.5, "neighbours": 4}
    open_demo(**settings)
    draws = []
    for _ in range(40):
        wait_for_sweeps(page, get_sweep_count(page) + 10)
        draws.append(read_probability_maps(page, ".draw"))
    assert set(np.unique(draws)) == {0, 1}
    exact = np.array([mrf.marginals(model) for model in create_models(**settings)])
    assert abs(np.mean(draws, axis=(0, 2)) - exact.mean(axis=1)).max() < 0.11


@pytest.mark.parametrize("structure", ["smooth", "box", "random"])
def test_page_code_reproduces_rendered_maps(page, open_demo, monkeypatch, structure):
    open_demo(size=5, structure=structure, seed=37, b0=-0.6, b1=1.1, b2=-0.4, lam=0.45, neighbours=8)
    wait_for_sweeps(page, 20_000)
    namespace, (endogenous, _, marginals) = execute_page_code(page, monkeypatch)
    assert namespace["variants"] == VARIANTS
    assert abs(read_probability_maps(page, "#demo-endogenous") - endogenous).max() < QUANTISATION_ERROR
    assert abs(read_probability_maps(page) - marginals).max() < 0.015
    expected_pixels = namespace["ax"].images[0].to_rgba(endogenous[0])
    assert abs(read_pixels(page, "#demo-endogenous") - expected_pixels).max() < 2 / 255


def test_page_code_reproduces_large_maps_with_random_covariates(page, open_demo, monkeypatch):
    open_demo(
        show="one", coding="zero-one", size=100, structure="random", seed=99, b0=-1, b1=1, b2=0.3, lam=0.5
    )
    wait_for_sweeps(page, 300)
    namespace, (endogenous, _, marginals) = execute_page_code(page, monkeypatch)
    assert abs(read_probability_maps(page, "#demo-endogenous") - endogenous).max() < QUANTISATION_ERROR
    # Both are estimates, whose difference has a standard error of at most 0.011 at each site.
    assert np.sqrt(np.mean((read_probability_maps(page) - marginals) ** 2)) < 0.012
    s1 = namespace["s1"]
    s2 = namespace["s2"]
    for signs in (s1, s2, s1 * s2, s1[1:] * s1[:-1], s1[:, 1:] * s1[:, :-1]):
        assert abs(signs.mean()) < 0.04


def test_every_control_responds_to_keyboard(page, open_demo, monkeypatch):
    open_demo(show="one", size=4, structure="random", b0=-1, b1=1, b2=0.5, lam=0.6)
    keys_by_control = {
        "lam": "PageUp",
        "b0": "PageUp",
        "b1": "PageUp",
        "b2": "PageDown",
        "size": "ArrowRight",
    }
    keys_by_control |= {"seed": "ArrowRight", "structure": "ArrowUp", "neighbours": "ArrowDown"}
    keys_by_control |= {"coding": "ArrowDown", "centring": "ArrowDown", "show": "ArrowUp"}
    assert keys_by_control.keys() == get_control_values(page).keys()
    previous_marginals = execute_page_code(page, monkeypatch)[1][2]
    for name, key in keys_by_control.items():
        page.press(f"#demo [name={name}]", key)
        wait_for_sweeps(page, 10_000)
        rendered = read_probability_maps(page)
        expected = execute_page_code(page, monkeypatch)[1][2]
        assert abs(rendered - expected).max() < 0.03, name
        assert (
            rendered.shape != previous_marginals.shape or abs(rendered - previous_marginals).max() > 0.03
        ), name
        previous_marginals = expected


def test_tab_key_focuses_every_control(page, open_demo):
    open_demo(show="one", structure="random")
    page.focus("#demo [name=lam]")
    focus_order = []
    for _ in range(14):
        focus_order.append(page.evaluate("document.activeElement.name || document.activeElement.textContent"))
        page.keyboard.press("Tab")
    assert focus_order == [
        *get_control_values(page),
        "Pause",
        "Link to these settings",
        "This view in Python",
    ]


def test_permalink_restores_settings(page, open_demo):
    open_demo()
    defaults = get_control_values(page)
    choices = {
        "show": "one",
        "structure": "random",
        "neighbours": "8",
        "coding": "zero-one",
        "centring": "centred",
    }
    numbers = {"lam": "-1.35", "b0": "0.7", "b1": "-3.9", "b2": "4", "size": "17", "seed": "42"}
    for name, value in choices.items():
        page.select_option(f"#demo [name={name}]", value)
    for name, value in numbers.items():
        page.fill(f"#demo [name={name}]", value)
    link = page.evaluate("document.getElementById('demo-link').href")
    python_code = page.text_content("#demo-python")
    assert page.url == link
    assert dict(parse_qsl(urlsplit(link).query)) == choices | numbers
    open_demo()
    assert get_control_values(page) == defaults
    page.goto(link)
    assert get_control_values(page) == choices | numbers
    assert page.text_content("#demo-python") == python_code


def test_example_links_apply_their_settings(page, open_demo):
    open_demo()
    links = page.eval_on_selector_all("#things-to-try a[href^='?']", "all => all.map(a => a.search)")
    assert links
    for link in links:
        expected_settings = dict(parse_qsl(link[1:]))
        open_demo(**expected_settings)
        assert expected_settings.items() <= get_control_values(page).items()


def test_invalid_query_parameters_are_reported_and_ignored(page, open_demo):
    open_demo()
    defaults = get_control_values(page)
    python_code = page.text_content("#demo-python")
    invalid_settings = {
        "lam": "NaN",
        "b0": "",
        "b1": "0x2",
        "b2": "1\nprint(1)",
        "size": "100000",
        "seed": "1.5",
        "neighbours": "6",
    }
    invalid_settings |= {"structure": "<b>box</b>", "coding": "constructor"}
    open_demo(**invalid_settings, unknown="1")
    assert get_control_values(page) == defaults
    assert page.text_content("#demo-python") == python_code
    assert all(name in page.text_content("#demo-notice") for name in invalid_settings)


def is_paused(page):
    sweep_count = get_sweep_count(page)
    previous_draws = read_probability_maps(page, ".draw")
    wait_for_frames(page, 40)
    return get_sweep_count(page) == sweep_count and np.array_equal(
        read_probability_maps(page, ".draw"), previous_draws
    )


def test_pause_and_step_buttons_control_sampling(page, open_demo):
    open_demo(size=8)
    assert not is_paused(page)
    page.press("#demo-pause", "Space")
    assert is_paused(page)
    sweep_count = get_sweep_count(page)
    page.press("#demo-step", "Enter")
    wait_for_sweeps(page, sweep_count + 1)
    assert is_paused(page)
    page.press("#demo-pause", "Space")
    assert not is_paused(page)


def test_reduced_motion_renders_static_image_that_updates_with_controls(page, open_demo):
    page.emulate_media(reduced_motion="reduce")
    open_demo(size=8, lam=0, b1=0, b2=0)
    assert is_paused(page)
    page.fill("#demo [name=b0]", "1")
    wait_for_sweeps(page, 1)
    assert abs(read_probability_maps(page) - expit(1)).max() < QUANTISATION_ERROR
    assert is_paused(page)


@pytest.mark.parametrize("show", ["all", "one"])
def test_layout_fits_narrow_viewport(page, open_demo, show):
    page.set_viewport_size({"width": 320, "height": 640})
    open_demo(show=show)
    page.click("#demo summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for element in page.locator("#demo :is(canvas, input, select, pre)").all():
        box = element.bounding_box()
        assert 0 <= box["x"] <= 320 - box["width"]
        assert box["width"] > 60


def test_control_colours_follow_colour_scheme(page, open_demo):
    get_brightness_js = """name => getComputedStyle(document.querySelector('#demo select'))[name]
        .match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0)"""
    for scheme, sign in [("light", 1), ("dark", -1)]:
        page.emulate_media(color_scheme=scheme)
        open_demo(size=4)
        contrast = page.evaluate(get_brightness_js, "backgroundColor") - page.evaluate(
            get_brightness_js, "color"
        )
        assert sign * contrast > 0.5
