"""The demonstration's frame rate, in Chromium. Build the book first."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Benchmark, import_peer

BOOK_DIRECTORY = Path(
    os.environ.get("MRFTEXT_BOOK", Path(__file__).parents[1] / "docs/_build/html")
).resolve()

# A frame counts only if the page rendered new fields in it, which also updates the sweep count.
FRAME_TIME_SCRIPT = """() => new Promise(resolve => {
  const times = [];
  new MutationObserver(() => {
    if (times.push(performance.now()) === 330) resolve((times[329] - times[29]) / 300 / 1000);
  }).observe(document.getElementById("demo-sweeps"), { childList: true });
})"""


def time_frame(query: str) -> float:
    """Return the mean interval of 300 frames, after 30 warm-up frames."""
    with import_peer("playwright.sync_api").sync_playwright() as playwright:
        executable = shutil.which(os.environ.get("MRFTEXT_CHROMIUM", "chromium"))
        page = playwright.chromium.launch(executable_path=executable).new_page()
        page.goto(f"{(BOOK_DIRECTORY / 'chapters/16-demonstration.html').as_uri()}?{query}")
        page.locator("#demo-maps").scroll_into_view_if_needed()
        return page.evaluate(FRAME_TIME_SCRIPT)


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    for neighbour_count in (4, 8):
        yield Benchmark(
            f"A frame of the demonstration, four variants of 100², {neighbour_count} neighbours",
            partial(time_frame, f"show=all&size=100&neighbours={neighbour_count}"),
            "30 frames a second",
            lambda: 1 / 30,
            1,
        )
