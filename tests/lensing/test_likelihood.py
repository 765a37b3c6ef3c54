import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import halolib as hl
from halolib.errors import HalolibWarning, InputError
from halolib.lensing import compression
from halolib.lensing.engine import pairs
from tests.lensing.reference import patch

MODEL = hl.PowerLaw(luminosity=2e11)


@pytest.mark.parametrize("centre", [(150, 2), (0, -30), (77, 89.9), (0, -90)])
def test_compressed_likelihood_equals_the_plain_pair_sum(make_field, centre):
    field = make_field(centre)
    assert field.likelihood.n_pairs.tolist() == np.bincount(field.plain.lens, minlength=25).tolist()
    for log_mass in field.truth, field.truth + 0.5, np.full(25, 12.0), field.truth[::-1]:
        assert field.likelihood.ts(log_mass) == pytest.approx(field.plain.ts(log_mass), abs=0.05)

    x = np.log10(field.lenses["luminosity"].data / 2e11)
    best = minimize(lambda p: -field.plain.ts(p[0] + p[1] * x), [13.6, 1], method="Nelder-Mead")
    fit = field.likelihood.fit(MODEL)
    assert list(fit.values.values()) == pytest.approx(best.x, abs=0.003)
    assert fit.ts == pytest.approx(-best.fun, abs=0.05)


@given(st.lists(st.floats(11, 14.5), min_size=25, max_size=25))
def test_any_masses_give_the_plain_ts(field, log_mass):
    assert field.likelihood.ts(log_mass) == pytest.approx(field.plain.ts(log_mass), abs=0.05)


def test_covariance_is_the_inverse_of_minus_the_second_derivative(field):
    fit = field.likelihood.fit(MODEL)
    x = np.log10(field.lenses["luminosity"].data / 2e11)
    for step in [(0.003, 0), (0, 0.003), (0.003, 0.003)]:
        sides = [
            field.plain.ts(fit.log_masses + sign * (step[0] + step[1] * x)) for sign in (-1, 1)
        ]
        fall = field.plain.ts(fit.log_masses) - np.mean(sides)
        assert step @ np.linalg.inv(fit.covariance) @ step == pytest.approx(fall, rel=2e-3)


def test_pairs_table_has_the_plain_geometry(field):
    table, plain = field.likelihood.pairs(), field.plain
    table.sort(["lens", "source"])
    order = np.lexsort((plain.source, plain.lens))
    assert table["r"].data == pytest.approx(plain.r[order])
    assert table["sin_2phi"].data == pytest.approx(np.sin(2 * plain.phi[order]), abs=1e-8)
    assert table["efficiency"].data == pytest.approx(1e12 * plain.efficiency[order])


def test_splitting_the_sources_changes_nothing(field, monkeypatch):
    monkeypatch.setattr(pairs, "_PAIRS_IN_MEMORY", 3000)
    split = hl.LensingLikelihood(field.lenses, field.sources, reduced_shear=False)
    assert split.ts(field.truth) == pytest.approx(field.likelihood.ts(field.truth), rel=1e-7)


def galsim_shapes(mass, kind, nz=False, z_lens=0.3, n=30_000):
    """Sources behind one M200c halo, with shapes made by GalSim alone, whose x axis points west."""
    galsim = pytest.importorskip("galsim")
    rng = np.random.default_rng(0)
    table = Table(patch(n, (20, 0), 0.15, rng))
    table["z"] = rng.uniform(0.65, 1.5, n)
    halo = galsim.NFWHalo(mass * 0.7, 4, z_lens, omega_m=0.3, omega_lam=0.7)
    sky = galsim.CelestialCoord(20 * galsim.degrees, 0 * galsim.degrees)
    x, y = np.degrees(sky.project_rad(*np.radians([table["ra"], table["dec"]]))) * 3600
    grid = np.linspace(0.65, 1.5, 18)  # GalSim integrates each distance, so it gets few redshifts
    table["z"] = grid[np.abs(table["z"].data[:, None] - grid).argmin(axis=1)]
    g = np.empty(n, complex)
    for z in grid:
        rows = table["z"] == z
        g1, g2 = halo.getShear((x[rows], y[rows]), z, reduced=True)
        g[rows] = g1 + 1j * g2
    keep = np.abs(g) < 0.9
    table, g = table[keep], g[keep]
    if kind == "distortion":
        shears = [galsim.Shear(value) for value in g]
        g = np.array([shear.e1 + 1j * shear.e2 for shear in shears])
    table["e1"], table["e2"], table["sigma_e"] = g.real, g.imag, 0.1
    distribution = Table({"z": grid, "n": [np.sum(table["z"] == z) for z in grid]}) if nz else None
    return table, {"kind": kind, "shape_noise": 0.0, "nz": distribution}


def one_lens(mass):
    return Table(
        {"ra": [20.0], "dec": [0.0], "z": [0.3], "r50": [0.5], "log_mass_guess": [np.log10(mass)]}
    )


@pytest.mark.parametrize("mass", [2e13, 1e15])
@pytest.mark.parametrize(("kind", "nz"), [("shear", False), ("distortion", False), ("shear", True)])
def test_galsim_shapes_give_back_their_mass(mass, kind, nz):
    table, options = galsim_shapes(mass, kind, nz)
    sources = hl.read_sources(table, x_axis="west", **options)
    fit = hl.LensingLikelihood(one_lens(mass), sources, halo=hl.NFW("200c", 4)).fit(hl.PowerLaw())
    assert fit.values["log_mass"] == pytest.approx(np.log10(mass), abs=0.01)


def test_the_wrong_axis_loses_the_signal_and_says_so():
    table, options = galsim_shapes(1e15, "shear")
    right, wrong = (hl.read_sources(table, x_axis=axis, **options) for axis in ("west", "east"))
    fit = hl.LensingLikelihood(one_lens(1e15), right).fit(hl.PowerLaw())
    with pytest.warns(HalolibWarning, match="other x_axis"):
        likelihood = hl.LensingLikelihood(one_lens(1e15), wrong)
    assert likelihood.ts(fit.log_masses) < 0
    with pytest.warns(HalolibWarning, match="other x_axis"):
        hl.stack(one_lens(1e15), wrong, [0.2, 0.5, 2] * u.Mpc)


def test_an_inner_cut_in_the_strong_regime_draws_a_warning():
    table, options = galsim_shapes(1e15, "shear")
    sources, cuts = hl.read_sources(table, x_axis="west", **options), hl.Cuts.annulus(0.02, 2)
    with pytest.warns(HalolibWarning, match="no longer weak"):
        hl.LensingLikelihood(one_lens(1e15), sources, cuts, hl.NFW("200c", 4)).fit(hl.PowerLaw())


@pytest.mark.filterwarnings("error::halolib.errors.HalolibWarning")
def test_the_strong_regime_is_judged_by_the_fitted_concentration():
    lens, diffuse = one_lens(1e15), hl.NFW("200c", 1.5)
    sources = hl.simulate_sources(lens, 15, imaging="kids", halo=diffuse, noise=False)
    dense, cuts = hl.NFW("200c", 20), hl.Cuts.annulus(0.05, 2)
    likelihood = hl.LensingLikelihood(lens, sources, cuts, dense, structure=False)
    fit = likelihood.fit(hl.PowerLaw(), free=["concentration"])
    assert 10 ** fit.values["log_concentration"] == pytest.approx(1.5, rel=0.05)


def test_either_axis_convention_gives_the_same_answer(field):
    mirrored = field.table.copy()
    mirrored["e2"] *= -1
    sources = hl.read_sources(mirrored, kind="distortion", x_axis="west", shape_noise=0.05)
    likelihood = hl.LensingLikelihood(field.lenses, sources, reduced_shear=False)
    assert likelihood.ts(field.truth) == field.likelihood.ts(field.truth)


def test_awkward_lenses_and_sources_change_nothing(field):
    lenses, table = field.lenses.copy(), field.table.copy()
    lenses.add_row({**lenses[0], "ra": 10})  # no sources
    lenses.add_row({**lenses[0], "z": 1.6})  # behind them all
    table.add_row({**table[0], "ra": lenses["ra"][0], "dec": lenses["dec"][0], "z": 0.01})
    table.add_row({**table[0], "e1": -99, "dec": 2.01})
    sources = hl.read_sources(table, kind="distortion", x_axis="east", shape_noise=0.05)
    likelihood = hl.LensingLikelihood(lenses, sources, reduced_shear=False)
    assert likelihood.n_pairs[-2:].tolist() == [0, 0]
    expected = field.likelihood.fit(MODEL)
    assert likelihood.fit(MODEL).values == pytest.approx(expected.values, abs=1e-5)


def test_no_pairs_is_an_error(field):
    far = field.lenses.copy()
    far["ra"] += 30
    with pytest.raises(InputError, match="same sky"):
        hl.LensingLikelihood(far, field.sources)


def test_too_many_overlaps_are_refused(field, monkeypatch):
    monkeypatch.setattr(compression, "MAX_MATRIX_SIZE", 1000)
    with pytest.raises(InputError, match="limit"):
        hl.LensingLikelihood(field.lenses, field.sources)


def test_masses_must_match_the_lenses(field):
    with pytest.raises(InputError, match="3 masses for 25"):
        field.likelihood.ts([13, 13, 13])
    with pytest.raises(InputError, match="log10"):
        field.likelihood.ts(1e14)


def test_relative_weights_give_honest_errors(field):
    """With weights that are not inverse variances, the error follows the shapes' real scatter."""
    rng, table = np.random.default_rng(1), field.table["ra", "dec", "z", "e1", "e2"]
    table["weight"] = 10 ** rng.uniform(0, 1.5, len(table))
    signal, fits = field.plain.predict(field.truth) / 2, []
    for _ in range(60):
        table["e1"], table["e2"] = np.array([signal.real, signal.imag]) + rng.normal(
            0, 0.2, (2, len(table))
        )
        sources = hl.read_sources(table, kind="shear", x_axis="east")
        fits.append(hl.LensingLikelihood(field.lenses, sources, nodes=5).fit(hl.PowerLaw()))
    scatter = np.std([fit.values["log_mass"] for fit in fits])
    assert np.mean([fit.errors["log_mass"] for fit in fits]) == pytest.approx(scatter, rel=0.2)


def test_an_understated_noise_gives_no_false_error_bar(field):
    table = field.table["ra", "dec", "z", "e1", "e2"]
    table["e1"], table["e2"] = np.random.default_rng(0).normal([table["e1"], table["e2"]], 0.25)
    right, typo = (
        hl.read_sources(table, kind="shear", x_axis="east", shape_noise=noise)
        for noise in (0.27, 0.027)
    )
    expected = hl.LensingLikelihood(field.lenses, right).fit(hl.PowerLaw()).errors
    with pytest.warns(HalolibWarning, match="times as much"):
        found = hl.LensingLikelihood(field.lenses, typo).fit(hl.PowerLaw()).errors
        errors = [hl.stack(field.lenses, each, [0.1, 1])["error"][0] for each in (right, typo)]
    assert found == pytest.approx(expected, rel=0.05)
    assert errors[1] == pytest.approx(errors[0], rel=0.05)
