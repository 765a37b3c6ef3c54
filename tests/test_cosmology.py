import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, LambdaCDM, Planck18

from halolib import cosmology as hc
from halolib.errors import InputError

Z = np.array([1e-4, 0.01, 0.2, 1.0, 5.0, 29.0])
COSMOLOGIES = [hc.DEFAULT_COSMOLOGY, Planck18, LambdaCDM(70, 0.3, 0.5), LambdaCDM(70, 0.4, 0.8)]


@pytest.mark.parametrize("cosmo", COSMOLOGIES)
def test_distances_match_astropy(cosmo):
    for name in ["comoving_distance", "angular_diameter_distance", "comoving_volume"]:
        assert getattr(hc, name)(Z, cosmo) == pytest.approx(getattr(cosmo, name)(Z).value, rel=3e-8)
    assert hc.distance_modulus(Z, cosmo) == pytest.approx(cosmo.distmod(Z).value, abs=1e-7)
    assert hc.redshift_at_distance(cosmo.comoving_distance(Z).value, cosmo) == pytest.approx(Z)


@pytest.mark.parametrize("cosmo", COSMOLOGIES)
def test_densities_match_astropy(cosmo):
    critical = cosmo.critical_density(Z).to_value("Msun / Mpc3")
    assert hc.critical_density(Z, cosmo) == pytest.approx(critical)
    assert hc.mean_density(Z, cosmo) == pytest.approx(critical * cosmo.Om(Z))


def test_missing_redshift_stays_missing_and_absurd_one_is_refused():
    assert np.isnan(hc.comoving_distance([np.nan, 0.1], Planck18)).tolist() == [True, False]
    with pytest.raises(InputError, match="limit"):
        hc.comoving_distance(3000, Planck18)


def test_h_units():
    assert hc.from_h_units(0.369, -1, FlatLambdaCDM(67, 0.3), h=0.7) == pytest.approx(
        0.386, abs=5e-4
    )
