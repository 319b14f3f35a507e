"""The bundled data sets, and downloads from a local HTTP server."""

import hashlib
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest

from mrftext import Ising, Survey, datasets

FILE_NAME = "besag.endive.txt"
URL_PATH = "somebody/commit"
CONTENTS = b"col\trow\tdisease\n1\t1\tY\n1\t2\tN\n2\t1\tN\n2\t2\tN\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An HTTP server on the loopback interface, which replaces the download host."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            if (body := server.files.get(self.path.rpartition("/")[2])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {}
        server.requested_paths = []
        server.cache_directory = tmp_path / "cache"
        monkeypatch.setattr(datasets, "_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv(datasets.CACHE_VARIABLE, str(server.cache_directory))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def stub_download(monkeypatch):
    """Register the checksum of CONTENTS instead of that of the published file."""
    monkeypatch.setitem(datasets._DOWNLOADS, FILE_NAME, (URL_PATH, hashlib.sha256(CONTENTS).hexdigest()))


def test_hopkins_matches_reference_pseudolikelihood():
    x = datasets.hopkins()
    probabilities = Ising((40, 40), beta=0.262222).conditional(x)
    assert x.dtype == np.int8
    assert np.log(np.where(x, probabilities, 1 - probabilities)).sum() == pytest.approx(
        -1041.436661, abs=1e-6
    )


def test_survey_matches_generator_script():
    expected = runpy.run_path(Path(__file__).parents[1] / "data/make_survey.py")["make_survey"]()
    pd.testing.assert_frame_equal(datasets.survey(), expected.astype({"present": float}))


def test_published_files_match_checksums_and_reference_readers(server):
    server.files = {name: oracles.get_restricted_data_path(name).read_bytes() for name in datasets._DOWNLOADS}
    np.testing.assert_array_equal(datasets.endive(), oracles.load_endive())
    pd.testing.assert_frame_equal(
        datasets.hydrocotyle(), pd.read_csv(oracles.get_restricted_data_path("hydrocotyle.csv"))
    )
    pepper = datasets.pepper()
    pd.testing.assert_frame_equal(
        pepper, pd.read_table(oracles.get_restricted_data_path("gumpertz.pepper.txt"))
    )
    counts = Survey(pepper, "disease", "row,quadrat", "water + leaf", replicate="field").counts()
    assert (counts["sites"], counts["fields"], counts["no_covariates"]) == (800, 2, 9)


def test_download_is_cached(server, stub_download):
    server.files[FILE_NAME] = CONTENTS
    assert datasets.endive().tolist() == datasets.endive().tolist() == [[1, 0], [0, 0]]
    assert server.requested_paths == [f"/{URL_PATH}/{FILE_NAME}"]


def test_download_with_wrong_checksum_is_discarded(server, stub_download):
    server.files[FILE_NAME] = CONTENTS.replace(b"N", b"Y")
    with pytest.raises(OSError, match="wrong SHA-256"):
        datasets.endive()
    assert not list(server.cache_directory.iterdir())


@pytest.mark.parametrize("is_offline", [False, True])
def test_download_error_names_cache_path(server, stub_download, is_offline):
    if is_offline:
        server.shutdown()
        server.server_close()
    with pytest.raises(OSError, match=f"save http://127.0.0.1.*/{FILE_NAME} as") as raised:
        datasets.endive()
    Path(str(raised.value).split(" as ")[1].split(", or ")[0]).write_bytes(CONTENTS)
    assert datasets.endive().tolist() == [[1, 0], [0, 0]]


def test_modified_cache_file_is_not_overwritten(server, stub_download):
    server.files[FILE_NAME] = CONTENTS
    server.cache_directory.mkdir()
    (server.cache_directory / FILE_NAME).write_text("my corrections")
    with pytest.raises(OSError, match="differs from the published file"):
        datasets.endive()
    assert (server.cache_directory / FILE_NAME).read_text() == "my corrections"
