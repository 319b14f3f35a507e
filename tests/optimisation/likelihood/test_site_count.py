"""`Fit.terms` of a likelihood fit is the number of observed free sites."""

import numpy as np
import pytest

import mrftext as mrf

SHAPE = (4, 30)
STACK = mrf.sample(mrf.Ising(SHAPE, 0.7), 2, rng=1)


def mask_first_row(values, missing_count):
    masked = np.array(values, float)
    masked[..., 0, :missing_count] = np.nan
    return masked


def build_cases():
    ising = mrf.Ising(SHAPE)
    region = ~np.isnan(mask_first_row(STACK[0], 7))
    evidence = np.where(region, np.nan, STACK[0])
    year = 2000 + np.indices(SHAPE)[1]
    noisy = mrf.GaussianNoise((0, 1), 0.4).corrupt(STACK[0], rng=2)
    return {
        "complete": (ising, STACK[0], 120),
        "stack": (ising, STACK, 240),
        "region": (mrf.Ising(mrf.Lattice(SHAPE, region=region)), mask_first_row(STACK, 7), 226),
        "fixed sites": (ising.given(evidence), STACK[0], 113),
        "incomplete": (ising, mask_first_row(STACK, 5), 230),
        "missing and fixed": (ising.given(evidence), mask_first_row(STACK[0], 10), 110),
        "standardised": (mrf.Autologistic(SHAPE, {"year": year}), mask_first_row(STACK[0], 3), 117),
        "hidden": (mrf.HiddenField(ising, mrf.GaussianNoise()), mask_first_row(noisy, 4), 116),
    }


CASES = build_cases()


@pytest.mark.parametrize(("model", "data", "expected_count"), CASES.values(), ids=CASES)
def test_terms_counts_observed_free_sites(model, data, expected_count):
    fit = mrf.mle(model, data)
    assert fit.terms == expected_count
    assert f"Sites used:      {expected_count}\n" in fit.summary()


def test_missing_covariate_reduces_survey_terms():
    table = mrf.datasets.survey().dropna().query("northing <= northing.drop_duplicates().nsmallest(4).max()")
    table = table.assign(noise=np.random.default_rng(1).normal(size=len(table)))
    table.loc[table.index[:6], "noise"] = np.nan
    counts = [
        mrf.fit_survey(table, "present", ("easting", "northing"), formula, method="mle").terms
        for formula in ("wetness", "wetness + noise")
    ]
    assert counts == [len(table), len(table) - 6]
