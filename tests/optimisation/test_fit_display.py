"""The display of a `Fit` in a notebook."""

import numpy as np

import mrftext as mrf

SHAPE = (5, 8)
WET = np.random.default_rng(1).normal(size=SHAPE)
X = mrf.sample(mrf.ExtendedIsing(SHAPE, 0.3, 0.8, 0.6), 4, rng=1)


def test_fit_html_escapes_names_and_summary_repr_is_plain_text():
    fit = mrf.mple(mrf.Autologistic(SHAPE, {"<b>wet</b>": WET}), X, rng=1)
    assert "&lt;b&gt;wet&lt;/b&gt;" in fit._repr_html_()
    assert f"{fit.model.lam:.6g}" in fit._repr_html_()
    assert repr(fit.summary()) == fit.summary()
