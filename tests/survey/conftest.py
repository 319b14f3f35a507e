"""Fixtures shared by the survey tests."""

import pytest

import mrftext as mrf


@pytest.fixture(scope="session")
def _northern_table():
    return mrf.datasets.survey().dropna().query("northing > 6584700").reset_index(drop=True)


@pytest.fixture
def table(_northern_table):
    """A copy of the northern part of the survey data set, without missing values."""
    return _northern_table.copy()
