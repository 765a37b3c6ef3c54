"""How lensing masses compare with calibrated virial masses, on the sky and in a mock.

Both answers come from one fit to profiles in KiDS-1000's bins, so that scatter, fragments and
wrong centres enter both alike, and their difference is a difference in the haloes.
"""

import warnings
from dataclasses import replace

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.sky import separation, unit_vectors
from halolib.cosmology import angular_diameter_distance, cosmology_of
from halolib.errors import HalolibWarning
from halolib.groups.finder import find_groups
from halolib.groups.masses import estimate_masses
from halolib.lensing.models import PowerLaw
from halolib.lensing.nfw import NFW
from halolib.lensing.profile_likelihood import ProfileLikelihood
from halolib.mocks import Model
from halolib.paths import cached
from halolib.published.units import to_paper
from halolib.samples import gama_kids
from halolib.samples.galaxies import Sample, galaxy_sample, mock_sample

_PIVOT = 13.5
_ESTIMATE = "log_m200c_calibrated"
_OUTER_RADIUS = 1.0  # Mpc: inside this, a group's own host gives nearly all the signal
_LUM_B = 1.04  # GAMA's LumB over the luminosity that measure_groups gives
_AZIMUTHS = (np.arange(24) + 0.5) * np.pi / 24


@cached
def lensing_over_virial(universe: str | Model = "gama") -> tuple[float, float]:
    """The logarithm of the lensing M200c over the calibrated virial mass of `find_groups`' groups.

    Parameters
    ----------
    universe : str or mocks.Model
        "gama" fits the KiDS-1000 profiles of GAMA's groups. A model, or a name in `mocks.MODELS`,
        fits the noiseless profiles that its true haloes give about groups chosen in the same way.

    Returns
    -------
    value, error : float
        In dex. The error is that of the KiDS profiles.
    """
    profiles = gama_kids.gama_kids_profiles()
    profiles = profiles[profiles["r"] < _OUTER_RADIUS]
    on_the_sky = universe == "gama"
    if on_the_sky:
        lenses = _gama_lenses()
    else:
        mock = mock_sample(universe, "gama2", found=True)
        lenses = _mock_lenses(mock)
        profiles["delta_sigma"][:] = _true_profiles(lenses, mock, profiles)
    likelihood = ProfileLikelihood(lenses, profiles, NFW("200c"), two_halo=on_the_sky)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HalolibWarning)  # a few lenses are in no group of ours
        fit = likelihood.fit(PowerLaw(**{_ESTIMATE: _PIVOT}).fixing(**{_ESTIMATE: 1}))
    return fit.values["log_mass"] - _PIVOT, fit.errors["log_mass"]


def _directions(table: Table) -> Array:
    return unit_vectors(floats(table, "ra"), floats(table, "dec"))


def _gama_lenses() -> Table:
    """The KiDS lenses, each with the estimate for the group in which our finder puts its centre."""
    sample, lenses = galaxy_sample("gama"), gama_kids.gama_kids_lenses()
    galaxies = find_groups(sample.galaxies, "gama")
    groups = _weighed(replace(sample, galaxies=galaxies), 3)
    _, centre = KDTree(_directions(galaxies)).query(_directions(lenses))
    estimates = dict(zip(groups["group_id"], floats(groups, _ESTIMATE), strict=True))
    hosts = np.ma.filled(galaxies["group_id"][centre], -1)
    lenses[_ESTIMATE] = np.ma.masked_invalid([estimates.get(host, np.nan) for host in hosts])
    return lenses


def _weighed(sample: Sample, min_members: int) -> Table:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HalolibWarning)  # these groups are not the reader's
        return estimate_masses(sample.groups(min_members))


def _mock_lenses(mock: Sample) -> Table:
    """A mock's groups, chosen, binned and weighted as the KiDS lenses were."""
    groups, bins = _weighed(mock, gama_kids.MIN_MEMBERS), gama_kids.kids_bins("luminosity")
    luminosity = to_paper(_LUM_B * floats(groups, "luminosity"), "luminosity", mock.cosmology)
    groups["bin"], inside = gama_kids.in_bins(bins, np.log10(luminosity))
    lenses = groups[inside & (groups["z"] >= gama_kids.MIN_Z)]
    lenses["weight"] = gama_kids.kids_weights(floats(lenses, "z"), cosmology_of(bins))
    return lenses


def _true_profiles(lenses: Table, mock: Sample, profiles: Table) -> Array:
    """ΔΣ in each row of `profiles`, from every lens's host at the host's own place."""
    assert mock.haloes is not None
    hosts, z = mock.haloes[np.asarray(lenses["halo_id"]) - 1], floats(lenses, "z")
    distance = angular_diameter_distance(z, mock.cosmology)
    offset = separation(_directions(lenses), _directions(hosts)) * distance
    signal = []
    for label, r in zip(profiles["bin"], floats(profiles, "r"), strict=True):
        inside = np.asarray(lenses["bin"] == label)
        # Each point of the ring, as seen from the host: outwards from the lens, and sideways.
        outwards = r - offset[inside, None] * np.cos(_AZIMUTHS)
        sideways = offset[inside, None] * np.sin(_AZIMUTHS)
        apart = np.hypot(outwards, sideways)
        log_mass = floats(hosts, "log_m200m")[inside, None]
        about_host = NFW().excess_surface_density(apart, log_mass, z[inside, None], mock.cosmology)
        tangential = about_host.value * (outwards**2 - sideways**2) / apart**2
        weight = floats(lenses, "weight")[inside]
        signal.append(np.average(tangential.mean(axis=1), weights=weight))
    return np.array(signal)
