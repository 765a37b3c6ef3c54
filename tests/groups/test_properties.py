from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM
from astropy.table import MaskedColumn, Table, vstack
from hypothesis import given
from hypothesis import strategies as st
from mpmath import gammainc

import halolib as hl
from halolib.catalogues.columns import floats
from halolib.catalogues.gama import gama_galaxies, gama_groups
from halolib.catalogues.sky import offset, unit_vectors
from halolib.errors import HalolibWarning, InputError
from halolib.groups.members import Members, iterative_centre

G3C = FlatLambdaCDM(H0=100, Om0=0.25)


def members(sizes=(5, 3, 8), ra=150.0, dec=20.0, seed=0):
    rng = np.random.default_rng(seed)
    n = sum(sizes)
    ra, dec = offset(ra, dec, *rng.normal(0, 5e-4, (2, n)))
    return Table(
        {
            "group_id": np.repeat(np.arange(1, len(sizes) + 1), sizes),
            "ra": ra,
            "dec": dec,
            "z": rng.normal(0.08, 0.001, n),
            "mag": rng.uniform(16, 19.7, n),
            "log_stellar_mass": rng.uniform(9, 11, n),
        }
    )


def without(table, column, rows):
    table = table.copy()
    table[column] = MaskedColumn(table[column], mask=np.isin(np.arange(len(table)), rows))
    return table


@pytest.fixture(scope="module")
def g3c():
    ours = hl.measure_groups(gama_galaxies(), cosmology=G3C, survey="gama")
    theirs = gama_groups()
    theirs = theirs[theirs["Nfof"] >= 3]
    theirs.sort("GroupID")
    assert len(ours) == 9718
    assert np.array_equal(ours["group_id"], theirs["GroupID"])
    return ours, theirs


@pytest.mark.parametrize(
    ("column", "name", "fraction"),
    [
        ("sigma_v", "VelDispRaw", 0.98),
        ("sigma_v_corrected", "VelDisp", 0.98),
        ("r50", "Rad50", 0.95),
    ],
)
def test_dispersion_and_radius_match_gama(g3c, column, name, fraction):
    ours, theirs = g3c
    close = np.isclose(floats(ours, column, default=np.nan), np.asarray(theirs[name]), rtol=0.005)
    assert close.mean() > fraction


@pytest.mark.parametrize(
    ("suffix", "name", "arcsec"),
    [("", "IterCen", 0.1), ("_brightest", "BCG", 0.1), ("_light", "Cen", 1)],
)
def test_centres_match_gama(g3c, suffix, name, arcsec):
    ours, theirs = g3c
    a = SkyCoord(ours["ra" + suffix], ours["dec" + suffix])
    b = SkyCoord(np.asarray(theirs[name + "RA"]), np.asarray(theirs[name + "Dec"]), unit="deg")
    assert np.mean(a.separation(b).arcsec < arcsec) > 0.95


def test_iterative_centre_is_the_brightest_nine_times_in_ten(g3c):
    ours, _ = g3c
    assert np.mean(np.abs(ours["dec"] - ours["dec_brightest"]) < 1e-9) == pytest.approx(
        0.9, abs=0.01
    )


def test_dynamical_mass_matches_gama(g3c):
    ours, theirs = g3c
    mass = np.nan_to_num(10 ** floats(ours, "log_mass_dynamical", default=np.nan))
    assert np.isclose(mass, np.asarray(theirs["MassAfunc"]), rtol=0.01).mean() > 0.95


def test_luminosity_matches_gama(g3c):
    ours, theirs = g3c
    ratio = np.log10(
        floats(ours, "luminosity", default=np.nan) / np.asarray(theirs["TotFluxProxy"])
    )
    assert np.mean(np.abs(ratio) < 0.02) > 0.95


def test_luminosity_mass_is_median_unbiased_against_dynamical_mass(g3c):
    ours, _ = g3c
    ratio = floats(ours, "log_mass_luminosity", default=np.nan) - floats(
        ours, "log_mass_dynamical", default=np.nan
    )
    n, z = np.asarray(ours["n_members"]), np.asarray(ours["z"])
    assert abs(np.nanmedian(ratio)) < 0.01
    for part in (n == 3, (n > 3) & (n < 10), n >= 10, z < 0.1, (z > 0.1) & (z < 0.3), z > 0.3):
        assert abs(np.nanmedian(ratio[part])) < 0.07


def test_multiplicity_volume_uses_the_density_that_gama_has(g3c):
    ours, _ = g3c
    galaxies = gama_galaxies()
    z = np.asarray(galaxies["z"][galaxies["ra"] > 100])
    for low in (0.1, 0.2, 0.3):
        shell = np.diff(G3C.comoving_volume([low, low + 0.1]).value)[0] * 180 / 41253
        grid = np.linspace(low, low + 0.1, 50)
        weights = G3C.differential_comoving_volume(grid).value
        expected = shell * np.average(hl.GAMA.number_density(grid, G3C), weights=weights)
        assert np.sum((z > low) & (z < low + 0.1)) == pytest.approx(expected, rel=0.15)
    density = hl.GAMA.number_density(ours["z"], G3C)
    assert np.allclose(
        floats(ours, "multiplicity_volume", default=np.nan) * density, ours["n_members"]
    )


def test_schechter_integrals_match_mpmath():
    survey, z = replace(hl.GAMA, alpha=-1.3), 0.25
    x = 10 ** (-0.4 * (19.8 - G3C.distmod(z).value - survey.k_correction(z) + 20.44))
    assert survey.number_density(z, G3C) == pytest.approx(0.0149 * float(gammainc(-0.3, x)), 1e-4)
    fraction = gammainc(0.7, x) / gammainc(0.7, 10 ** (-0.4 * 6.44))
    assert survey.visible_fraction(z, G3C) == pytest.approx(float(fraction), 1e-4)


def test_r_max_is_physical_about_the_median_centre():
    galaxies = members([7])
    centre = SkyCoord(np.median(galaxies["ra"]), np.median(galaxies["dec"]), unit="deg")
    angle = SkyCoord(galaxies["ra"], galaxies["dec"], unit="deg").separation(centre).rad.max()
    distance = G3C.angular_diameter_distance(np.median(galaxies["z"])).to_value(u.Mpc)
    assert hl.measure_groups(galaxies, G3C)["r_max"][0] == pytest.approx(angle * distance)


@pytest.mark.parametrize("size", [3, 4, 30, 1500])
def test_iterative_centre_equals_the_plain_loop(size):
    galaxies = members([size] * (3 if size > 100 else 40), seed=size)
    vectors = unit_vectors(galaxies["ra"], galaxies["dec"])
    weights = 10 ** (-0.4 * np.asarray(galaxies["mag"]))
    layout = Members(np.full(len(galaxies) // size, size))
    for start, found in zip(layout.starts, iterative_centre(vectors, weights, layout), strict=True):
        left = np.arange(start, start + size)
        while len(left) > 2:
            centre = weights[left] @ vectors[left] / weights[left].sum()
            left = np.delete(left, np.linalg.norm(vectors[left] - centre, axis=1).argmax())
        assert found == left[weights[left].argmax()]


@given(st.sampled_from([0.0, 359.999, 180.0]), st.sampled_from([0.0, -60.0, 89.99, -90.0]))
def test_a_group_is_the_same_anywhere_on_the_sky(ra, dec):
    here, there = (hl.measure_groups(members([400], *at)) for at in ((150, 0), (ra, dec)))
    assert there["central_row"] == here["central_row"]
    assert there["r50"][0] == pytest.approx(here["r50"][0], rel=1e-5)
    assert there["r_max"][0] == pytest.approx(
        here["r_max"][0], rel=0.03
    )  # medians turn with the axes


@given(st.integers(0, 100), st.sampled_from([(), ("mag",), ("mag", "log_stellar_mass")]))
def test_row_order_and_text_ids_do_not_matter(seed, dropped):
    galaxies = members(seed=seed)
    galaxies.remove_columns(dropped)
    shuffled = galaxies[np.random.default_rng(seed).permutation(len(galaxies))]
    shuffled["group_id"] = [f"G-{i}" for i in shuffled["group_id"]]
    a, b = hl.measure_groups(galaxies), hl.measure_groups(shuffled)
    assert b["group_id"].tolist() == ["G-1", "G-2", "G-3"]
    for name in ("ra", "sigma_v", "r50", "r_max"):
        assert np.allclose(a[name], b[name], rtol=1e-9)


def test_repeated_rows_are_not_members():
    galaxies = members()
    with pytest.warns(HalolibWarning):
        repeated = hl.measure_groups(vstack([galaxies, galaxies[:2]]))
    assert np.array_equal(repeated["sigma_v"], hl.measure_groups(galaxies)["sigma_v"])


def test_a_missing_value_masks_only_what_needs_it():
    galaxies = without(without(members(), "mag", [0]), "log_stellar_mass", [1, 5])
    groups, whole = (hl.measure_groups(t, survey="gama") for t in (galaxies, members()))
    assert groups["luminosity"].mask.tolist() == [True, False, False]
    assert groups["log_top3_stellar_mass"].mask.tolist() == [False, True, False]
    largest = np.sort(np.asarray(galaxies["log_stellar_mass"])[[0, 2, 3, 4]])[1:]
    assert groups["log_top3_stellar_mass"][0] == pytest.approx(np.log10(np.sum(10**largest)))
    for name in ("sigma_v", "r_max", "multiplicity_volume"):
        assert np.array_equal(groups[name], whole[name])
    for name in ("luminosity", "multiplicity_volume", "log_mass_guess"):
        assert hl.measure_groups(members())[name].mask.all()


def test_without_magnitudes_the_centre_follows_stellar_mass():
    galaxies = members()
    galaxies["mag"] = 6 + G3C.distmod(galaxies["z"]).value - 2.5 * galaxies["log_stellar_mass"]
    by_light = hl.measure_groups(galaxies)["central_row"]
    del galaxies["mag"]
    assert np.array_equal(hl.measure_groups(galaxies)["central_row"], by_light)


def test_members_below_the_flux_limit_add_no_light():
    galaxies = members([9])
    galaxies["z"], galaxies["mag"][:2] = 0.08, 20.5
    deep, cut = (hl.measure_groups(t, survey="gama") for t in (galaxies, galaxies[2:]))
    for name in ("luminosity", "multiplicity_volume"):
        assert deep[name][0] == pytest.approx(cut[name][0])
    with pytest.warns(HalolibWarning, match="mag_limit=19.7"):
        hl.measure_groups(members([2000]), survey=replace(hl.GAMA, mag_limit=21))


def test_single_galaxies_and_pairs():
    galaxies = members([1, 2])
    groups = hl.estimate_masses(hl.measure_groups(galaxies, min_members=1, survey="gama"))
    gap = np.ptp(galaxies["z"][1:]) * 299792.458 / (1 + groups["z"][1])
    assert groups["sigma_v"][1] == pytest.approx(gap * np.sqrt(np.pi / 2))
    assert groups["r_max"][0] == groups["r50"][0] == 0
    assert groups["sigma_v"].mask.tolist() == [True, False]
    assert groups["log_m200c_calibrated"].mask.tolist() == [True, False]
    assert np.isfinite(floats(groups, "log_mass_guess", default=np.nan)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_members": 50}, "largest has 8"),
        ({"min_members": 0}, "at least 1"),
        ({"survey": "waves"}, "built-in"),
        ({"cosmology": "Planck18"}, "astropy"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hl.measure_groups(members(), **options)


def test_gamas_centre_offsets_are_wider_than_the_papers(g3c):
    ours, _ = g3c
    angle = SkyCoord(ours["ra"], ours["dec"]).separation(
        SkyCoord(ours["ra_light"], ours["dec_light"])
    )
    offsets = angle.rad * G3C.comoving_distance(ours["z"].value).value / ours["r50"].value
    assert np.median(offsets) / np.sqrt(2 * np.log(2)) == pytest.approx(0.47, abs=0.01)
