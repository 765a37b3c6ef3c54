import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st

from halolib.catalogues import sky
from halolib.catalogues.footprint import Footprint
from halolib.errors import InputError


@given(st.floats(0, 360), st.floats(-89.9, 89.9), st.floats(0, 6.28), st.floats(1e-7, 2))
def test_offset_and_separation_match_astropy(ra, dec, bearing, angle):
    there = sky.offset(ra, dec, angle * np.sin(bearing), angle * np.cos(bearing))
    expected = SkyCoord(ra, dec, unit="deg").directional_offset_by(bearing * u.rad, angle * u.rad)
    assert SkyCoord(*there, unit="deg").separation(expected).rad < 1e-9
    measured = sky.separation(sky.unit_vectors(ra, dec), sky.unit_vectors(*there))
    assert measured == pytest.approx(angle, rel=1e-6)


def test_whole_sky():
    footprint = Footprint([(0, 360, -90, 90)])
    assert footprint.area == pytest.approx(41252.96)
    assert footprint.distance_to_edge([0, 10], [0, 90]) == pytest.approx(np.pi)


@pytest.mark.parametrize("box", [(340, 26, -35, -26), (129, 141, -2, 3), (0, 360, 80, 90)])
def test_the_largest_circle_just_fits(box):
    footprint = Footprint([box])
    ra, dec = footprint.sample(50, np.random.default_rng(0))
    radius = footprint.distance_to_edge(ra, dec)[:, None]
    turn = np.linspace(0, 2 * np.pi, 361)
    for scale, fits in [(0.999, True), (1.01, False)]:
        step = scale * radius * np.sin(turn), scale * radius * np.cos(turn)
        ring = sky.offset(ra[:, None], dec[:, None], *step)
        assert (footprint.contains(*ring).all(axis=1) == fits).all()


def test_samples_are_uniform_in_area():
    ra, dec = Footprint([(0, 90, 0, 90), (350, 20, -30, 0)]).sample(
        70_000, np.random.default_rng(0)
    )
    assert np.mean(dec < 0) == pytest.approx(1 / 7, abs=0.005)
    assert np.mean(dec > 30) == pytest.approx(3 / 7, abs=0.005)
    assert ra.max() < 360


def test_a_box_upside_down_is_refused():
    with pytest.raises(InputError, match="Dec from"):
        Footprint([(0, 10, 5, -5)])
