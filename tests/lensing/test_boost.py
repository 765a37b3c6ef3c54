import numpy as np
import pytest
from astropy.table import Table

import halolib as hl
from halolib import lensing
from tests.lensing import skies

WIDTH, CUTS, EDGES = 2.0, hl.Cuts.annulus(0.1, 1), [0.1, 0.2, 0.5, 1, 2]
FOOTPRINT = skies.square(WIDTH)


@pytest.fixture(scope="module")
def sky():
    rng = np.random.default_rng(0)
    lenses = skies.groups(WIDTH, 60, rng, scatter=0, log_mass=14)
    return lenses, skies.lensed(lenses, WIDTH, 8, rng)


def log_mass(lenses, table, **options):
    likelihood = hl.LensingLikelihood(lenses, skies.read(table), CUTS, structure=False, **options)
    return likelihood.fit(hl.PowerLaw()).values["log_mass"]


@pytest.mark.parametrize(("slope", "loss"), [(1, 0.15), (0, 0.1)])
def test_members_are_made_up_for(sky, slope, loss):
    lenses, table = sky
    diluted = skies.with_members(table, lenses, 0.17, np.random.default_rng(1), slope)
    clean, randoms = log_mass(lenses, table), lensing.random_centres(lenses, FOOTPRINT, copies=10)
    assert log_mass(lenses, diluted, boost=False) < clean - loss
    assert log_mass(lenses, diluted, footprint=FOOTPRINT) == pytest.approx(clean, abs=0.04)
    assert log_mass(lenses, diluted, randoms=randoms) == pytest.approx(clean, abs=0.04)
    with pytest.warns(hl.HalolibWarning, match="give footprint="):
        assert log_mass(lenses, diluted) < clean - loss


def test_a_stack_records_its_boost_and_a_model_gets_none(sky):
    lenses, table = sky
    diluted = skies.read(skies.with_members(table, lenses, 0.17, np.random.default_rng(1)))
    options = {"edges": EDGES, "comoving": False, "footprint": FOOTPRINT, "structure": False}
    clean = hl.stack(lenses, skies.read(table), **options)
    raw = hl.stack(lenses, diluted, boost=False, **options)
    mended = hl.stack(lenses, diluted, **options)
    assert np.all(clean["boost"] == 1)
    assert mended["boost"][0] > 1.5
    for name in ("delta_sigma", "error"):
        assert np.allclose(mended[name], raw[name] * mended["boost"])
    assert np.allclose(mended["delta_sigma"][:3], clean["delta_sigma"][:3], rtol=0.07)
    model = lensing.lens_sources(diluted, lenses, 14.0, noise=False)
    assert np.all(hl.stack(lenses, model, **options)["boost"] == 1)


def test_a_boosted_fit_has_larger_errors_and_is_not_boosted_again_in_calibration(sky):
    lenses, table = sky
    diluted = skies.read(skies.with_members(table, lenses, 0.17, np.random.default_rng(1)))
    likelihood = hl.LensingLikelihood(lenses, diluted, CUTS, footprint=FOOTPRINT, structure=False)
    fit = likelihood.fit(hl.PowerLaw())
    assert likelihood.compressed.noise_ratio > 1.3
    assert "boosted" in repr(likelihood)
    correction = likelihood.calibrate(fit, lensing.NO_SYSTEMATICS, 200, progress=False)
    assert abs(correction.bias["log_mass"]) < 0.015
    assert correction.errors["log_mass"] == pytest.approx(fit.errors["log_mass"], rel=0.2)


@pytest.mark.parametrize("flaw", ["0.3", "0.7", "1.5", "5", "cut 0.8", "cut 1", "cut 2", "depth"])
def test_masks_cut_outs_and_changes_of_depth_are_not_members(sky, flaw):
    lenses, table = sky
    rng = np.random.default_rng(2)
    if flaw.startswith("cut"):
        table = table[skies.separations(table, lenses) < float(flaw[4:])]
    elif flaw == "depth":  # and the lenses are where it is deep
        table = table[rng.random(len(table)) < np.interp(table["dec"], [-0.3, 0.3], [0.5, 1])]
        lenses = lenses[lenses["dec"] > 0]
    else:
        table, lenses = skies.masked(table, lenses, WIDTH, float(flaw), 0.3, rng)
    unboosted = log_mass(lenses, table, boost=False)
    assert log_mass(lenses, table, footprint=FOOTPRINT) == unboosted
    randoms = lensing.random_centres(lenses, FOOTPRINT, copies=3)
    profile = hl.stack(lenses, skies.read(table), EDGES, randoms=randoms, structure=False)
    assert np.all(profile["boost"] == 1)


def test_bins_in_front_are_dropped_but_never_the_last(sky):
    table = sky[1].copy()
    table["z_bin"] = np.arange(len(table)) % 2
    nz = {k: Table({"z": [z - 0.1, z + 0.1], "n": [1, 1]}) for k, z in enumerate([0.55, 0.9, 2])}
    sources = hl.read_sources(table, kind="shear", x_axis="east", shape_noise=0.25, nz=nz)
    lenses = Table({"ra": [150.5, 151, 151.5], "dec": [0.0] * 3, "z": [0.2, 0.3, 0.7]})

    def bins(min_dz):
        cuts = hl.Cuts.annulus(0.1, 1, min_dz=min_dz)
        pairs = hl.LensingLikelihood(lenses, sources, cuts).pairs()
        return [set(sources["z_bin"][pairs["source"][pairs["lens"] == i]]) for i in range(3)]

    assert bins(0.3) == [{0, 1}, {1}, {1}]
    assert bins(0) == [{0, 1}] * 3
    counts = [hl.stack(lenses[1:2], sources, [0.1, 2], min_dz=dz)["n_pairs"][0] for dz in (0, 0.3)]
    assert counts[1] / counts[0] == pytest.approx(0.5, abs=0.1)


def test_randoms_remove_a_false_signal_from_the_edge(sky):
    table = sky[1][::4].copy()
    table["e1"], table["e2"] = 0.02, 0.0
    strip, rng = hl.Footprint([(150.3, 151.7, 0.97, 1)]), np.random.default_rng(3)
    lenses, randoms = (Table(strip.sample(n, rng), names=["ra", "dec"]) for n in (50, 500))
    lenses["z"] = 0.3
    options = {"edges": [1, 4], "structure": False}
    raw = hl.stack(lenses, skies.read(table), **options)[0]
    mended = hl.stack(lenses, skies.read(table), randoms=randoms, **options)[0]
    assert abs(mended["delta_sigma"]) < 0.15 * abs(raw["delta_sigma"])
    assert mended["delta_sigma"] + mended["delta_sigma_random"] == pytest.approx(raw["delta_sigma"])
    with pytest.raises(hl.InputError, match="randoms"):
        hl.stack(lenses, skies.read(table), randoms=randoms["ra",], **options)
