"""Real Hubble shapes behind X-ray groups, against what others measured."""

import numpy as np
import pytest

import halolib as hl
from halolib.errors import HalolibWarning
from halolib.lensing import checks


@pytest.fixture(scope="module")
def cosmos(public_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HALOLIB_DATA", str(public_data))
        return hl.samples.lens_sample("cosmos")


def test_masses_match_george_et_al(cosmos):
    galaxy = cosmos.likelihood().fit(hl.PowerLaw())
    xray = cosmos.likelihood(lenses=checks.recentred(cosmos.lenses, "xray")).fit(hl.PowerLaw())
    assert galaxy.values["log_mass"] == pytest.approx(13.43, abs=0.1)
    assert xray.values["log_mass"] == pytest.approx(13.30, abs=0.1)
    assert galaxy.ts > max(180, xray.ts)


def test_the_slope_with_x_ray_luminosity_matches_leauthaud_et_al(cosmos):
    """Their relation is between M E(z) and L_X/E(z)."""
    lenses = cosmos.lenses.copy()
    lenses["expansion"] = cosmos.cosmology.efunc(lenses["z"].data)
    model = hl.PowerLaw(log_lx_scaled=42.6, expansion=1).fixing(expansion=-1)
    slope = cosmos.likelihood(lenses=lenses).fit(model).values["log_lx_scaled"]
    assert slope == pytest.approx(0.66, abs=0.14)


def test_cross_shear_and_random_centres_are_null(cosmos):
    nulls = [cosmos.likelihood(sources=checks.turned_shapes(cosmos.sources))]
    for seed in range(4):
        nulls.append(
            cosmos.likelihood(lenses=checks.random_centres(cosmos.lenses, cosmos.footprint, seed))
        )
    assert np.all(np.abs([np.divide(*checks.amplitude(null, 13.4)) for null in nulls]) < 3)


def test_the_wrong_axis_loses_the_real_signal(cosmos):
    with pytest.warns(HalolibWarning, match="other x_axis"):
        mirrored = cosmos.likelihood(sources=hl.read_sources(cosmos.sources, x_axis="east"))
    assert max(mirrored.ts(log_mass) for log_mass in np.arange(11, 14, 0.2)) < 9
