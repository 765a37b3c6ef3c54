"""Offset centres, the two-halo term and a user's own profile, against other codes."""

import numpy as np
import pytest
from colossus.cosmology import cosmology as colossus
from colossus.halo.profile_einasto import EinastoProfile
from colossus.halo.profile_nfw import NFWProfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

import halolib as hl
from benchmarks import profiles as peers
from halolib import halos
from halolib.cosmology import DEFAULT_COSMOLOGY as COSMO
from halolib.cosmology import mean_density
from halolib.lensing import two_halo_excess_surface_density
from halolib.lensing.two_halo import LensBias

DEFINITIONS = ["200m", "200c"]


@pytest.fixture
def peer():
    parameters = {"H0": 70, "Om0": 0.3, "Ob0": 0.049, "sigma8": 0.81, "ns": 0.96}
    return colossus.setCosmology("peer", parameters, flat=True, relspecies=False, persistence="")


def excess_of(r, sigma):
    inside = sigma[0] * r[0] ** 2 + cumulative_trapezoid(2 * r * sigma, r, initial=0)
    return inside / r**2 - sigma


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_offset_profile_matches_colossus_averaged_over_offsets(peer, definition):
    halo, width = NFWProfile(M=0.7e14, c=4, z=0.3, mdef=definition), 0.2
    near, far = np.geomspace(1e-5, 10, 600), np.linspace(1e-3, 3, 400)
    turn = np.cos(np.pi * (np.arange(200) + 0.5) / 200)
    # Each ring of the halo, at `near`, is spread by the Gaussian over the radii `far`.
    gaps = far[:, None] ** 2 + near**2
    spread = sum(np.exp((2 * np.outer(far, near) * t - gaps) / (2 * width**2)) for t in turn) / 200
    rings = near * halo.surfaceDensity(700 * near) * 0.7e-6
    sigma = np.trapezoid(spread * rings, near) / width**2
    ours, r = hl.NFW(definition, 4), far[12:]
    found = ours.surface_density(r, 14, 0.3, offset_width=width).value
    assert found == pytest.approx(sigma[12:], rel=0.003)
    found = ours.excess_surface_density(r, 14, 0.3, offset_width=width).value
    assert found == pytest.approx(excess_of(far, sigma)[12:], rel=0.01)


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_offset_and_two_halo_profiles_match_pyccl(definition):
    pytest.importorskip("pyccl")
    theirs = peers.with_pyccl(definition)(14.2, 0.3, 2.5)
    assert peers.our_total(14, 0.2, 2) == pytest.approx(peers.total(peers.ours(14, 0.2, 2)))
    for found, expected in zip(peers.ours(14.2, 0.3, 2.5, definition), theirs, strict=True):
        assert found == pytest.approx(expected, rel=0.01)


@given(st.floats(11, 15.5), st.floats(0.02, 5))
def test_a_tiny_offset_changes_nothing(log_mass, r):
    halo = hl.NFW()
    centred = halo.excess_surface_density(r, log_mass, 0.2).value
    for width in (0, 1e-4):
        offset = halo.excess_surface_density(r, log_mass, 0.2, offset_width=width).value
        assert offset == pytest.approx(centred, rel=1e-3)


def test_two_halo_term_equals_colossus_correlation_function_projected(peer):
    z, radii = 0.3, np.geomspace(2e-3, 30, 400)
    depth = np.append(0, np.geomspace(1e-4, 600, 1500))
    xi = peer.correlationFunction(0.7 * np.hypot(radii[:, None], depth), z)
    sigma = 2 * mean_density(0, COSMO) * np.trapezoid(xi, depth) / 1e12
    expected = excess_of(radii, sigma) * (1 + z) ** 2
    ours = two_halo_excess_surface_density(radii / (1 + z), z).value
    assert ours[radii > 0.2] == pytest.approx(expected[radii > 0.2], rel=0.01)
    with pytest.raises(hl.InputError, match="100"):
        two_halo_excess_surface_density(100, z)


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_each_lens_has_tinkers_bias(definition):
    z, log_mass = np.array([0.03, 0.22, 0.61]), np.linspace(11, 15.5, 10)
    found = LensBias.of(z, COSMO, definition, 0.81, 0.96)(np.tile(log_mass, (3, 1)))
    expected = [halos.halo_bias(log_mass, at, COSMO, definition) for at in z]
    assert found == pytest.approx(np.array(expected), rel=0.005)


@pytest.mark.parametrize("definition", ["200c", "vir"])
def test_a_custom_halo_matches_colossus_einasto(peer, definition):
    shape = EinastoProfile(rhos=1, rs=1, alpha=0.2).density
    ours, r = hl.CustomHalo.from_density(shape, definition, 5), np.geomspace(0.03, 3, 6)
    theirs = EinastoProfile(M=0.7e14, c=5, z=0.2, mdef=definition, alpha=0.2)
    expected = theirs.deltaSigma(700 * r) * 0.7e-6
    assert ours.excess_surface_density(r, 14, 0.2).value == pytest.approx(expected, rel=0.003)


def test_a_custom_halo_of_nfw_shape_is_nfw_in_a_fit(field):
    halo = hl.CustomHalo.from_density(lambda x: 7 / (x * (1 + x) ** 2))
    custom = hl.LensingLikelihood(field.lenses, field.sources, halo=halo, reduced_shear=False)
    fixed = {"offset_share": 0.4, "offset_width": 0.1}
    fit = custom.fit(hl.PowerLaw(), fixed=fixed)
    expected = field.likelihood.fit(hl.PowerLaw(), fixed=fixed)
    assert fit.values == pytest.approx(expected.values, abs=1e-3)
    with pytest.raises(hl.InputError, match="NFW"):
        custom.calibrate(fit)


@pytest.mark.parametrize("density", [lambda x: 1 / x**3, lambda x: x * 0 + 1, lambda x: -x, np.sum])
def test_a_density_with_no_finite_profile_is_refused(density):
    with pytest.raises(hl.InputError, match="density must"):
        hl.CustomHalo.from_density(density)


def test_the_per_source_likelihood_recovers_offset_centres():
    """Each halo is really moved, and the sources are lensed by it where it is."""
    rng = np.random.default_rng(0)
    ra, dec = (grid.ravel() for grid in np.meshgrid(np.arange(0.5, 30), np.arange(0.5, 15)))
    lenses = hl.read_lenses({"ra": ra, "dec": dec, "z": np.full(len(ra), 0.3)})
    moved, degree = lenses.copy(), np.radians(COSMO.angular_diameter_distance(0.3).value)
    steps = rng.normal(size=(2, len(ra))) * (np.arange(len(ra)) % 5 < 2)
    steps *= 0.25 / degree / np.sqrt(np.mean(steps[steps != 0] ** 2))
    moved["ra"] += steps[0] / np.cos(np.radians(dec))
    moved["dec"] += steps[1]
    around = rng.normal(0, 0.05, (2, 150, len(ra)))
    rows = {"ra": (ra + around[0]).ravel(), "dec": (dec + around[1]).ravel()}
    rows["z"] = np.ones(around[0].size)
    rows["e1"], rows["e2"] = rng.normal(0, 0.05, (2, around[0].size))
    sources = hl.read_sources(rows, kind="shear", x_axis="east", shape_noise=0.05)
    sources = hl.lensing.lens_sources(sources, moved, 14.0, noise=False)
    likelihood = hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(0.05, 2), structure=False)
    fit = likelihood.fit(hl.PowerLaw(), free=["offset_share", "offset_width"])
    assert fit.values["log_mass"] == pytest.approx(14, abs=0.03)
    assert fit.values["offset_share"] == pytest.approx(0.4, abs=0.05)
    assert 10 ** fit.values["log_offset_width"] == pytest.approx(0.25, rel=0.2)
    assert likelihood.fit(hl.PowerLaw()).values["log_mass"] < 13.9
