import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

import halolib as hl
from halolib.errors import InputError
from halolib.lensing.field import shear_field
from halolib.lensing.simulate import lens_sources, true_lenses, unlensed_sources
from tests.lensing.reference import COSMO

BOX = hl.Footprint([(359, 1, -1, 1)])


def sources_at(dec, z, x_axis="east"):
    table = Table({"ra": np.full(len(z), 20.01), "dec": dec, "z": z})
    table["e1"] = table["e2"] = 0.01
    return hl.read_sources(table, kind="shear", x_axis=x_axis, shape_noise=0.3)


def test_simulated_shapes_match_galsim():
    galsim = pytest.importorskip("galsim")
    dec, lens = np.linspace(-0.1, 0.1, 12), Table({"ra": [20.0], "dec": [0.0], "z": [0.3]})
    sources = sources_at(dec, np.ones(12), "west")
    lensed = lens_sources(sources, lens, 15, noise=False, halo=hl.NFW("200c", 4), cosmology=COSMO)
    halo = galsim.NFWHalo(0.7e15, 4, 0.3, omega_m=0.3, omega_lam=0.7)
    g1, g2 = halo.getShear((np.full(12, -36.0), dec * 3600), 1.0, reduced=True)
    assert lensed["e1"].data == pytest.approx(g1, rel=3e-3, abs=1e-6)
    assert lensed["e2"].data == pytest.approx(g2, rel=3e-3, abs=1e-6)
    assert np.all(sources["e1"] == 0.01)


def test_a_source_feels_only_the_lenses_in_front_of_it():
    lenses = Table({"ra": [20.0, 20.0], "dec": [0.0, 0.0], "z": [0.2, 0.6]})
    sources = sources_at(np.zeros(4), [0.1, 0.2, 0.4, 0.9])
    both, nearer = shear_field(lenses, 14, sources)[0], shear_field(lenses[:1], 14, sources)[0]
    assert both[:2].tolist() == [0, 0]
    assert both[2] == nearer[2] < 0
    assert both[3] < nearer[3]


def test_sdss_like_sources_follow_the_paper():
    sources = unlensed_sources(BOX)
    assert len(sources) / BOX.area * 180 == pytest.approx(560_000, rel=1e-3)
    assert stats.kstest(sources["z"], stats.gamma(4, scale=0.1).cdf).pvalue > 0.01  # z³ exp(−z/0.1)
    assert np.std(sources["e1"] / np.hypot(0.4, sources["sigma_e"])) == pytest.approx(1, abs=0.02)


def test_kids_like_sources_have_the_published_bins():
    sources = unlensed_sources(BOX, "kids")
    bins = sources.group_by("z_bin").groups
    density = [len(part) / BOX.area / 3600 for part in bins]
    assert density == pytest.approx([0.62, 1.18, 1.85, 1.26, 1.31], rel=0.03)
    noise = [np.std([part["e1"], part["e2"]]) for part in bins]
    assert noise == pytest.approx([0.270, 0.258, 0.273, 0.254, 0.270], rel=0.015)
    means = [np.dot(nz["z"], nz["probability"]) for nz in sources.meta["nz"].values()]
    assert means == pytest.approx([0.26, 0.40, 0.56, 0.79, 0.98], abs=0.01)


@pytest.mark.parametrize("imaging", ["sdss", "kids"])
def test_thinned_sources_hold_the_same_information(imaging):
    lens = Table({"ra": [0.0], "dec": [0.0], "z": [0.05]})
    expected = [
        hl.LensingLikelihood(
            lens, unlensed_sources(BOX, imaging, n=200_000, thin=thin), hl.Cuts.annulus(0.5, 3)
        )
        .noise_free(14)
        .ts(14)
        for thin in (1, 4)
    ]
    assert expected[0] == pytest.approx(expected[1], rel=0.04)


def test_true_haloes_scatter_as_the_priors_say():
    lenses = Table({"ra": np.linspace(1, 359, 20_000)})
    lenses["dec"], lenses["z"], lenses["r50"] = 60.0, 0.2, 0.3
    true = true_lenses(lenses, 13, hl.Systematics())
    radian = COSMO.comoving_distance(0.2).value
    assert np.std(np.radians(true["dec"])) * radian == pytest.approx(0.06, rel=0.02)
    assert np.std(np.radians(true["ra"] - lenses["ra"])) * radian / 2 == pytest.approx(
        0.06, rel=0.02
    )
    assert (true["log_mass"].mean(), true["log_mass"].std()) == pytest.approx((13, 0.5), abs=0.01)


def test_sources_surround_lenses_on_both_sides_of_ra_zero():
    lenses = Table({"ra": [359.5, 0.5, 120.0, 10.0], "dec": [0.0, 0.0, 0.0, 89.8], "z": [0.2] * 4})
    footprint = hl.Footprint.around(lenses["ra"].data, lenses["dec"].data, 0.5)
    assert footprint.area < 5
    assert np.degrees(footprint.distance_to_edge(lenses["ra"], lenses["dec"])).min() > 0.499
    first, again, other = (hl.simulate_sources(lenses, 14, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first["e1"], again["e1"])
    assert not np.array_equal(first["e1"], other["e1"])
    assert first.meta["provenance"] == "simulated"


def test_too_many_sources_are_refused():
    with pytest.raises(InputError, match="can be simulated"):
        unlensed_sources(hl.Footprint([(0, 360, -90, 0)]), "lsst")


def test_kids_like_sources_give_over_three_times_the_signal():
    """Han's forecast, for lenses at the peak of GAMA's redshifts."""
    lens, cuts = Table({"ra": [0.0], "dec": [0.0], "z": [0.2]}), hl.Cuts.annulus(1, 8)
    sdss, kids = (
        hl.LensingLikelihood(lens, unlensed_sources(BOX, imaging), cuts).noise_free(14).ts(14)
        for imaging in ("sdss", "kids")
    )
    assert np.sqrt(kids / sdss) > 3
