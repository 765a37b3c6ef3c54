import numpy as np
import pytest

import halolib as hl
from halolib import mocks
from halolib.cosmology import DEFAULT_COSMOLOGY, comoving_volume
from halolib.groups.survey import COLOURS, as_survey
from halolib.mocks.universes import BANDS


@pytest.mark.parametrize(("name", "listed"), [("2mrs", 44_599), ("sdss", 90 * 8032)])
def test_built_in_surveys_predict_their_published_counts(name, listed):
    """Huchra et al. 2012 list 44,599 galaxies, and Strauss et al. 2002 about 90 per deg²."""
    survey, edges = as_survey(name), np.linspace(0.001, 0.4, 2000)
    shells = survey.sky_fraction * np.diff(comoving_volume(edges, DEFAULT_COSMOLOGY))
    assert shells @ survey.number_density(edges[1:], DEFAULT_COSMOLOGY) == pytest.approx(
        listed, rel=0.2
    )


def test_colours_are_those_of_the_mocks():
    for band, (constant, slope) in BANDS.items():
        r_constant, r_slope = BANDS["r"]
        assert COLOURS[band] == pytest.approx(constant - r_constant + 0.9 * (slope - r_slope))


def test_a_typical_galaxy_is_as_luminous_in_any_band():
    r, other = as_survey({"mag_limit": 18}), hl.Survey.from_area(None, "B", 19.1, colour=1.1)
    assert other.luminosity(17.1, 0.05, DEFAULT_COSMOLOGY) == pytest.approx(
        r.luminosity(16, 0.05, DEFAULT_COSMOLOGY)
    )
    assert other.visible_fraction(0.1, DEFAULT_COSMOLOGY) == pytest.approx(
        r.visible_fraction(0.1, DEFAULT_COSMOLOGY)
    )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: as_survey("desi"), "2mrs"),
        (lambda: as_survey({"area": 10}), "mag_limit"),
        (lambda: as_survey({"mag_limit": -17}), "apparent"),
        (lambda: as_survey({"mag_limit": 17, "band": "W1"}), "colour"),
        (lambda: as_survey({"mag_limit": 17, "area": 1e5}), "square degrees"),
        (lambda: as_survey({"mag_limit": 17}).sky_fraction, "needs the area"),
        (lambda: mocks.light_cone("alder", as_survey("sdss")), "needs the fields"),
        (lambda: hl.Survey("mine", 500, 18), "from_area"),
    ],
)
def test_a_survey_says_what_it_lacks(attempt, message):
    with pytest.raises(hl.InputError, match=message):
        attempt()
