"""The outputs of a notebook that runs in a real Jupyter kernel."""

import re
import subprocess
import sys

import nbformat
import pytest

pytestmark = pytest.mark.slow

CELLS = {
    "imports": """
import _thread, threading
import mrftext as mrf
from mrftext import _parallel
from mrftext.experiments import Setting, Study, run_study
x = mrf.datasets.hopkins()
""",
    "short call": "_ = mrf.sample(mrf.Ising((4, 4)), rng=1)",
    "model": "mrf.Ising(x.shape, beta=0.25)",
    "name with markup": "mrf.Autologistic(x.shape, {'<b>wet</b>': x})",
    "fit": "fit = mrf.mple(mrf.Ising(x.shape), x, rng=1); fit",
    "summary": "fit.summary()",
    "survey": "mrf.fit_survey(mrf.datasets.survey(), 'present', ('easting', 'northing')).summary()",
    "plot": "mrf.plot.field(x);",
    "nested bars": """
_parallel.PROGRESS_DELAY_SECONDS = 0
with _parallel.Job("outer", 2) as outer:
    for _ in range(2):
        outer.report_progress(1)
        mrf.gibbs(fit.model, [x] * 130, 50, rng=1, workers=2)
""",
    "study": """
study = Study("mine", [Setting("half", mrf.Ising((8, 8), 0.5), ["mple"], fields=[4])], replicates=4)
_ = run_study(study, "results", workers=1)
""",
    "interrupted": """
# Interrupt once the progress bar is open. A fixed delay can expire before the first report.
is_bar_open = threading.Event()
original_report = _parallel.Job.report_progress

def report_and_signal(job, amount=0):
    original_report(job, amount)
    is_bar_open.set()

def interrupt_when_bar_is_open():
    is_bar_open.wait()
    _thread.interrupt_main()  # as a kernel is interrupted on Windows

_parallel.Job.report_progress = report_and_signal
threading.Thread(target=interrupt_when_bar_is_open).start()
try:
    mrf.gibbs(fit.model, [x] * 130, 10**12, rng=1, workers=2)
except KeyboardInterrupt:
    print("stopped")
""",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Each cell's outputs, from one run of the notebook."""
    path = tmp_path_factory.mktemp("notebook") / "work.ipynb"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS.values()])
    nbformat.write(notebook, path)
    command = [sys.executable, "-c", "from nbclient.cli import main; main()"]
    command += ["--timeout=300", "--inplace", path.name]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return {name: cell.outputs for name, cell in zip(CELLS, nbformat.read(path, 4).cells)}


def join_stdout(outputs):
    assert {(output.output_type, output.get("name")) for output in outputs} == {("stream", "stdout")}
    return "".join(output.text for output in outputs)


def test_imports_and_short_calls_print_nothing(outputs):
    assert outputs["imports"] == outputs["short call"] == []


@pytest.mark.parametrize(("cell_name", "value"), [("model", "0.25"), ("fit", "0.262222")])
def test_models_and_fits_render_as_html_tables(outputs, cell_name, value):
    html = outputs[cell_name][-1].data["text/html"]
    assert "Ising" in html
    assert re.search(rf"<th>beta</th>\s*<td>{value}</td>", html)


def test_html_escapes_covariate_name(outputs):
    html = outputs["name with markup"][-1].data["text/html"]
    assert "&lt;b&gt;wet" in html
    assert "<b>" not in html


@pytest.mark.parametrize("cell_name", ["summary", "survey"])
def test_summary_renders_with_line_breaks(outputs, cell_name):
    text = outputs[cell_name][-1].data["text/plain"]
    assert re.search(r"^ +estimate +std\. error", text, re.MULTILINE)
    assert "\\n" not in text


def test_plot_is_displayed_once(outputs):
    assert ["image/png" in output.data for output in outputs["plot"]] == [True]


@pytest.mark.parametrize(("cell_name", "label"), [("nested bars", "outer: "), ("study", "replicates: ")])
def test_progress_bars_use_one_line_and_clear_it(outputs, cell_name, label):
    text = join_stdout(outputs[cell_name])
    assert label in text
    assert not re.search("[\n\x1b]", text)
    assert re.search(r"\r +\r+$", text)


def test_interrupt_stops_worker_threads(outputs):
    assert join_stdout(outputs["interrupted"]).endswith("\rstopped\n")
