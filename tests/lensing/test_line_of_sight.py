import warnings

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import halolib as hl
from halolib import lensing
from tests.lensing import skies
from tests.lensing.reference import COSMO

WIDTH, CUTS, EDGES = 1.5, hl.Cuts.annulus(0.2, 2), [0.3, 1, 2, 4]


@pytest.fixture(scope="module")
def sky():
    pytest.importorskip("galsim")
    rng = np.random.default_rng(0)
    lenses = skies.groups(WIDTH, 40, rng)
    table = skies.lensed(lenses, WIDTH, 5, rng)
    return lenses, skies.noisy(table, rng, skies.cosmic_shear(table, WIDTH, 0, strength=10))


def fitted(lenses, sources, **options):
    return hl.LensingLikelihood(lenses, sources, CUTS, boost=False, **options).fit(hl.PowerLaw())


def test_a_ring_has_the_variance_of_the_hankel_integral():
    """For a full ring, Var γ_t = ∫ ℓ dℓ/2π C(ℓ) J₂², with J₂ averaged over the ring."""
    pytest.importorskip("galsim")
    rng = np.random.default_rng(0)
    lens = skies.groups(1, 1, rng, z=(0.3, 0.3), log_mass=14.9)
    table, added = skies.lensed(lens, 1, 8, rng), []
    for seed in range(12):
        sources = skies.noisy(table, rng, skies.cosmic_shear(table, 1, seed, strength=10))
        profile = hl.stack(lens, sources, [0.7, 1.4, 2.8], False, boost=False)
        added.append(profile["error"] ** 2 - profile["error_shape"] ** 2)
    sigma_crit = lensing.critical_surface_density(0.3, skies.Z, COSMO).value
    efficiency = np.average(1 / sigma_crit, weights=skies.NZ["n"])
    ell = np.geomspace(100, 23_000, 2000)
    for ring, found in zip(profile, np.mean(added, axis=0), strict=True):
        theta = np.radians(skies.radius_in_degrees(lens, np.linspace(*ring["r_min", "r_max"], 99)))
        window = special.jv(2, ell[:, None] * theta) @ theta / theta.sum()
        variance = np.trapezoid(ell * 2e-7 / (1 + ell / 60) ** 1.35 * window**2, ell) / (2 * np.pi)
        assert found == pytest.approx(variance / efficiency**2, rel=0.2)


def test_structure_widens_every_error_and_moves_no_fit(sky):
    lenses, sources = sky
    results = {}
    for structure in (True, False):
        likelihood = hl.LensingLikelihood(lenses, sources, CUTS, boost=False, structure=structure)
        fit = likelihood.fit(hl.PowerLaw())
        clean = lensing.NO_SYSTEMATICS
        errors = [
            fit.errors["log_mass"],
            likelihood.sample(fit).errors["log_mass"],
            likelihood.calibrate(fit, clean, 300, progress=False).errors["log_mass"],
            likelihood.marginalise(hl.PowerLaw(), clean).errors["log_mass"],
        ]
        results[structure] = fit.values, fit.ts, np.array(errors)
    assert results[True][:2] == results[False][:2]
    growth = results[True][2] / results[False][2]
    assert growth[0] > 1.3
    assert growth == pytest.approx(growth[0], rel=0.2)


def test_a_fit_and_a_stack_agree_on_what_structure_adds(sky):
    """One maps its weights pair by pair, and the other paints them."""
    lenses, sources = sky
    likelihood = hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(1, 2), boost=False)
    radii = likelihood.layout.radii[None]  # v = r is the same ΔΣ at every radius
    in_fit = likelihood._structure_covariance(radii) / likelihood.compressed.matrix.square(radii[0])
    ring = hl.stack(lenses, sources, [1, 2], False, boost=False)[0]
    assert in_fit == pytest.approx((ring["error"] / ring["error_shape"]) ** 2 - 1, rel=0.15)
    assert ring["error_cross"] < 0.5 * (ring["error"] + ring["error_shape"])


@pytest.mark.parametrize(
    ("n", "log_mass", "scatter"), [(1, 15.2, 0), (4, 14.7, 0.4), (150, 13.8, 0.4)]
)
def test_the_lenses_own_signal_is_not_noise(n, log_mass, scatter):
    rng = np.random.default_rng(1)
    lenses = skies.groups(1, n, rng, log_mass=log_mass, scatter=scatter)
    sources = skies.noisy(skies.lensed(lenses, 1, 25, rng), rng)
    lenses["log_mass_guess"] = lenses["true"] + 0.2 * rng.standard_normal(n)
    profile = hl.stack(lenses, sources, EDGES, boost=False)
    assert np.all(profile["error"] < 1.1 * profile["error_shape"])
    with_it, without = (fitted(lenses, sources, structure=each).errors for each in (True, False))
    assert with_it["log_mass"] < 1.1 * without["log_mass"]


def test_a_small_field_keeps_shape_noise_and_says_so(sky):
    lens = Table({"ra": [150.75], "dec": [0.0], "z": [0.3]})
    sources = sky[1][skies.separations(sky[1], lens, 2.2) < 1]
    with pytest.warns(hl.HalolibWarning, match="too small to measure structure"):
        fit = fitted(lens, lensing.lens_sources(sources, lens, 15.0))
    with warnings.catch_warnings(action="error"):
        plain = fitted(lens, lensing.lens_sources(sources, lens, 15.0), structure=False)
    assert fit.errors == plain.errors
    with pytest.warns(hl.HalolibWarning, match="the outer 1 of 2 rings"):
        profile = hl.stack(lens, sources, [0.3, 1, 2], False)
    assert profile["error"][1] == profile["error_shape"][1]
    assert not profile.meta["structure"]


def test_a_stream_gives_the_errors_of_a_table(sky, tmp_path):
    lenses, sources = sky
    Table(sources, meta=None)["ra", "dec", "e1", "e2"].to_pandas().to_parquet(
        tmp_path / "a.parquet"
    )
    options = {"kind": "shear", "x_axis": "east", "shape_noise": skies.NOISE, "nz": skies.NZ}
    stream = hl.stream_sources(tmp_path / "a.parquet", chunk_size=7000, **options)
    assert fitted(lenses, stream).errors == pytest.approx(fitted(lenses, sources).errors, rel=1e-4)
    streamed, whole = (
        hl.stack(lenses, each, EDGES).meta["covariance"] for each in (stream, sources)
    )
    assert streamed == pytest.approx(whole, rel=1e-4)


def test_the_errors_are_the_same_about_the_pole(sky):
    lenses, sources = sky
    frame = SkyCoord(150.7, 0.1, unit="deg").skyoffset_frame()

    def moved(ra, dec):
        xyz = SkyCoord(np.array(ra), np.array(dec), unit="deg").transform_to(frame).cartesian
        turned = SkyCoord(xyz.y, xyz.z, xyz.x, representation_type="cartesian").spherical
        return SkyCoord(turned.lon, turned.lat)

    there, north = moved(sources["ra"], sources["dec"]), moved(sources["ra"], sources["dec"] + 1e-4)
    shape = (sources["e1"] + 1j * sources["e2"]) * np.exp(-2j * there.position_angle(north).rad)
    polar = Table({"ra": there.ra.deg, "dec": there.dec.deg, "e1": shape.real, "e2": shape.imag})
    centres = moved(lenses["ra"], lenses["dec"])
    about = Table(
        {"ra": centres.ra.deg, "dec": centres.dec.deg, "z": lenses["z"]}, meta=lenses.meta
    )
    expected, found = hl.stack(lenses, sources, EDGES), hl.stack(about, skies.read(polar), EDGES)
    assert np.allclose(found["delta_sigma"], expected["delta_sigma"], rtol=1e-3)
    assert np.allclose(found["error"], expected["error"], rtol=0.06)


def test_lenses_far_from_any_source_do_not_hide_the_structure(sky):
    lenses, sources = sky
    ra, dec = hl.Footprint([(120, 180, -30, 30)]).sample(5000, np.random.default_rng(0))
    others = Table({"ra": ra, "dec": dec, "z": np.full(5000, 0.3)})[np.hypot(ra - 150.7, dec) > 2]
    wide = vstack([lenses["ra", "dec", "z"], others])
    errors = [hl.stack(each, sources, EDGES)["error"] for each in (lenses, wide)]
    assert np.allclose(*errors, rtol=0.05)


def test_a_stated_noise_that_is_too_low_is_not_believed(sky):
    lenses, sources = sky
    low = hl.read_sources(sources, shape_noise=0.83 * skies.NOISE)
    with pytest.warns(hl.HalolibWarning, match="scatter 1.2 times"):
        fit = fitted(lenses, low)
    assert fit.significance == pytest.approx(fitted(lenses, sources).significance, rel=0.03)


def test_the_cross_shear_has_its_documented_sign():
    lens = Table({"ra": [150.0], "dec": [0.0], "z": [0.3]})
    due_east = Table({"ra": [150.05], "dec": [0.0], "e1": [0.0], "e2": [-0.1]})
    assert hl.stack(lens, skies.read(due_east), [0.1, 3], structure=False)["delta_sigma_cross"] > 0


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-3, 1.5), st.integers(1, 40), st.sampled_from([3, 300, 20_000]))
def test_any_size_of_ring_or_catalogue_gives_finite_errors(sky, log_radius, n_lenses, n_sources):
    lenses, sources = sky[0][:n_lenses], hl.read_sources(sky[1][:n_sources])
    randoms = lensing.random_centres(lenses, skies.square(WIDTH))
    with warnings.catch_warnings(action="ignore", category=hl.HalolibWarning):
        warnings.simplefilter("error", RuntimeWarning)
        profile = hl.stack(lenses, sources, 10**log_radius * np.array([0.3, 1, 2]), randoms=randoms)
    full = profile[profile["n_pairs"] > 0]
    assert np.all(np.isfinite(full["error"]) & (full["error"] >= full["error_shape"] * 0.999))
