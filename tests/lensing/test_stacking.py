import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.errors import InputError
from halolib.lensing.simulate import lens_sources, unlensed_sources
from tests.lensing.reference import COSMO, delta_sigma, patch

EDGES = np.geomspace(0.05, 3, 7) * u.Mpc


def test_stack_and_covariance_equal_the_plain_sums(field):
    """Han's Eq. 41, 42, 44 and 45, pair by pair."""
    plain, table = field.plain, field.table
    profile = hl.stack(field.lenses, field.sources, EDGES, cuts=hl.Cuts(), covariance=True)
    critical, variance = 1e-12 / plain.efficiency / (1 + plain.z) ** 2, plain.variance[plain.source]
    turned = -np.array(table["e1"] + 1j * table["e2"])[plain.source] * np.exp(-2j * plain.phi)
    member = np.digitize(plain.r * (1 + plain.z), EDGES.value) - 1 == np.arange(6)[:, None]
    weight = member / (critical**2 * variance)
    gain = weight * critical / (2 * (1 - 0.05**2) * weight.sum(axis=1, keepdims=True))
    assert profile["n_pairs"].tolist() == member.sum(axis=1).tolist()
    assert profile["delta_sigma"].tolist() == pytest.approx(gain @ turned.real)
    assert profile["delta_sigma_cross"].tolist() == pytest.approx(gain @ turned.imag)
    per_source = np.zeros((len(table), 6), complex)
    np.add.at(per_source, plain.source, (gain * np.sqrt(variance) * np.exp(2j * plain.phi)).T)
    covariance = (per_source.T @ per_source.conj()).real
    assert np.array(profile["covariance"]) == pytest.approx(covariance)
    assert profile["error"].tolist() == pytest.approx(np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize("comoving", [True, False])
def test_stack_equals_dsigma(field, comoving):
    pytest.importorskip("dsigma")
    from dsigma.precompute import precompute
    from dsigma.stacking import excess_surface_density

    lenses, table = field.lenses["ra", "dec", "z"], field.table
    lenses["w_sys"] = 1.0
    # dsigma takes x west, and answers in h Msun/pc².
    theirs = Table({name: table[name] for name in ("ra", "dec", "z")})
    theirs["e_1"], theirs["e_2"], theirs["w"] = table["e1"], -table["e2"], 1 / field.plain.variance
    theirs["z_l_max"] = theirs["z"] - 0.3
    precompute(lenses, theirs, EDGES, cosmology=COSMO, comoving=comoving)
    expected = COSMO.h * np.array(excess_surface_density(lenses)) / (2 * (1 - 0.05**2))
    profile = hl.stack(field.lenses, field.sources, EDGES, comoving=comoving, cosmology=COSMO)
    assert np.all(np.abs(profile["delta_sigma"] - expected) < 0.01 * profile["error"])


def test_comoving_and_physical_differ_by_one_plus_z_squared(field):
    lens = field.lenses[:1]
    stretch = 1 + lens["z"][0]
    physical = hl.stack(lens, field.sources, EDGES, comoving=False)
    comoving = hl.stack(lens, field.sources, EDGES * stretch)
    assert comoving["delta_sigma"].tolist() == pytest.approx(
        (physical["delta_sigma"] / stretch**2).tolist()
    )


def test_a_stacked_model_is_the_halos_profile(field):
    lens, edges = field.lenses[:1], np.geomspace(0.7, 2, 16) * u.Mpc
    model = lens_sources(field.sources, lens, 14, noise=False, reduced_shear=False)
    profile = hl.stack(lens, model, edges, comoving=False)
    expected = delta_sigma(profile["r"].data, 14, lens["z"][0]) / 1e12
    assert profile["delta_sigma"].tolist() == pytest.approx(expected, rel=2e-3)
    assert np.abs(profile["delta_sigma_cross"]).max() < 1e-8


def test_errors_agree_with_a_spatial_bootstrap():
    box = hl.Footprint([(0, 8, -4, 4)])
    lenses = Table(box.sample(1500, np.random.default_rng(0)), names=["ra", "dec"])
    lenses["z"] = 0.2
    profile = hl.stack(lenses, unlensed_sources(box, n=80_000), EDGES, bootstrap=128)
    assert (profile["error_bootstrap"] / profile["error"]).tolist() == pytest.approx(
        [1] * 6, abs=0.2
    )


def test_an_empty_bin_stays_masked(field):
    profile = hl.stack(field.lenses, field.sources, [0, 1e-5, 1, 50, 60] * u.Mpc, bootstrap=5)
    assert profile["delta_sigma"].mask.tolist() == [True, False, False, True]
    assert profile["error_bootstrap"].mask.tolist() == [True, False, False, True]
    assert profile["n_pairs"][0] == 0
    assert profile["error"].unit == u.Msun / u.pc**2


def test_edges_must_rise(field):
    with pytest.raises(InputError, match="rising"):
        hl.stack(field.lenses, field.sources, [1, 0.5] * u.Mpc)


@given(
    st.sampled_from([(0.0, 0.0), (200.0, 89.9), (10.0, -60.0)]),
    st.sampled_from([1, 300, 25_000]),
    st.sampled_from([0.02, 0.5, 20.0]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore::halolib.errors.HalolibWarning")
def test_rings_hold_the_likelihoods_pairs_on_any_sky(centre, n, radius, binned):
    """Fields from a speck to a hemisphere's worth of cells, with a clump that overfills one."""
    rng = np.random.default_rng(n)
    lenses = Table(patch(5, centre, 0.02, rng) | {"z": [0.002, 0.1, 0.2, 0.3, 0.9]})
    table = vstack([Table(patch(n, centre, radius, rng)), Table(patch(700, centre, 0.001, rng))])
    table["e1"], table["e2"] = rng.normal(0, 0.3, (2, len(table)))
    table["z"], table["z_bin"] = rng.uniform(0.1, 2, len(table)), rng.integers(2, size=len(table))
    nz = [Table({"z": [0.5, 0.6, 0.7], "n": n}) for n in ([1, 2, 1], [3, 1, 0])] if binned else None
    sources = hl.read_sources(table, kind="shear", x_axis="east", shape_noise=0.3, nz=nz)
    edges = np.geomspace(0.001, 3, 6)
    pairs = hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(0.001, 3), nodes=4).pairs()
    _, source, r, cos, sin, s = (np.array(column) for column in pairs.itercols())
    ring, e1, e2 = np.digitize(r, edges) - 1, table["e1"].data[source], table["e2"].data[source]

    profile = hl.stack(lenses, sources, edges, comoving=False)
    assert profile["n_pairs"].tolist() == np.bincount(ring, s > 0, 5).tolist()
    total = profile["delta_sigma"].filled(0) * np.bincount(ring, s**2, 5)
    assert np.array(total) == pytest.approx(-np.bincount(ring, s * (e1 * cos + e2 * sin), 5))
