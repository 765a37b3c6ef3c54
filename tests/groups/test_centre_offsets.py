import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from scipy.stats import rayleigh

import halolib as hl
from halolib.cosmology import DEFAULT_COSMOLOGY


def test_hans_recipe_gives_the_papers_scale():
    """A physical offset over the comoving R50, fitted below 1, as in Han's viewSimi.m."""
    groups = hl.measure_groups(hl.catalogues.gama_galaxies())
    light = SkyCoord(groups["ra_light"], groups["dec_light"])
    angle = SkyCoord(groups["ra"], groups["dec"]).separation(light).rad
    distance = DEFAULT_COSMOLOGY.angular_diameter_distance(groups["z"].value).value
    x = angle * distance / groups["r50"].value
    assert rayleigh.fit(x[np.less(x, 1)], floc=0)[1] == pytest.approx(0.35, abs=0.01)
