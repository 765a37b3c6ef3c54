from types import SimpleNamespace

import pytest

import halolib as hl
from tests.lensing.reference import PairSum, crowded_field


def lensed_field(centre=(150, 2), **size):
    """Overlapping lenses, and sources that the plain pair sum has lensed with M ∝ L."""
    lenses, table = crowded_field(centre, **size)
    plain = PairSum(lenses, table)
    truth = lenses["log_mass_guess"].data - 0.2
    plain.lens_the_sources(truth)
    sources = hl.read_sources(table, kind="distortion", x_axis="east", shape_noise=0.05)
    likelihood = hl.LensingLikelihood(lenses, sources, reduced_shear=False)
    return SimpleNamespace(
        lenses=lenses, table=table, sources=sources, plain=plain, truth=truth, likelihood=likelihood
    )


@pytest.fixture(scope="session")
def make_field():
    return lensed_field


@pytest.fixture(scope="session")
def field():
    return lensed_field()
