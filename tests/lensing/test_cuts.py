import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.errors import HalolibWarning, InputError
from halolib.lensing.engine.sky_index import SkyIndex
from tests.lensing.reference import COSMO, patch


@given(st.floats(0, 359.99), st.floats(-90, 90), st.floats(0.01, 50))
def test_the_index_finds_what_astropy_does_anywhere_on_the_sky(ra, dec, radius):
    rng = np.random.default_rng(0)
    points, centres = (patch(n, (ra, dec), radius, rng) for n in (300, 5))
    outer = np.radians(radius) * rng.uniform(0.05, 1.1, 5)
    index, found = SkyIndex(**points), []
    for _, start, rows in index.search(*centres.values(), outer / 3, outer, np.zeros(5), 100):
        found += [sorted(index.order[part]) for part in np.split(rows, start[1:-1])]
    apart = SkyCoord(**centres, unit="deg")[:, None].separation(SkyCoord(**points, unit="deg")).rad
    assert found == [
        list(np.flatnonzero((r > o / 3) & (r < o))) for r, o in zip(apart, outer, strict=True)
    ]


def test_annulus_replaces_the_radial_cuts_and_keeps_the_redshift_cut(field):
    cuts = hl.Cuts.annulus(50 * u.kpc, 0.4 * u.Mpc)
    pairs = hl.LensingLikelihood(field.lenses["ra", "dec", "z"], field.sources, cuts).pairs()
    assert (pairs["r"].min(), pairs["r"].max()) == pytest.approx((0.05, 0.4), abs=0.003)
    assert np.all(field.sources["z"][pairs["source"]] > field.lenses["z"][pairs["lens"]] + 0.3)


def test_closed_circle_keeps_pairs_that_are_nearer_than_the_edge(field):
    footprint = hl.Footprint([(140, 160, 1.9, 20)])
    pairs = hl.LensingLikelihood(field.lenses, field.sources, hl.Cuts(footprint=footprint)).pairs()
    plain = field.plain
    degrees = np.degrees(plain.r / COSMO.angular_diameter_distance(plain.z).value)
    keep = degrees < field.table["dec"][plain.source] - 1.9
    assert 0.2 < keep.mean() < 0.8
    assert sorted(pairs.iterrows("lens", "source")) == sorted(
        zip(plain.lens[keep], plain.source[keep], strict=True)
    )


def test_multiplicity_cut(field):
    lenses = field.lenses.copy()
    lenses["n_members"] = 2 + np.arange(25) % 2
    n_pairs = hl.LensingLikelihood(lenses, field.sources).n_pairs
    assert n_pairs.tolist() == (field.likelihood.n_pairs * (lenses["n_members"] == 3)).tolist()


def test_a_source_too_near_one_lens_still_counts_for_the_others(field):
    table = field.table.copy()
    table.add_row(
        {**table[0], "ra": field.lenses["ra"][0], "dec": field.lenses["dec"][0], "z": 1.4}
    )
    sources = hl.read_sources(table, kind="distortion", x_axis="east", shape_noise=0.05)
    likelihood = hl.LensingLikelihood(field.lenses, sources)
    gained = likelihood.n_pairs - field.likelihood.n_pairs
    assert gained[0] == 0
    assert gained.sum() > 0
    assert np.isfinite(likelihood.ts(field.truth))


def test_lenses_without_the_papers_columns(field):
    with pytest.raises(InputError, match="annulus"):
        hl.LensingLikelihood(field.lenses["ra", "dec", "z"], field.sources)
    lenses = field.lenses.copy()
    lenses["r50"][3] = np.nan
    with pytest.warns(HalolibWarning, match="1 lenses lack"):
        assert hl.LensingLikelihood(lenses, field.sources).n_pairs[3] == 0


@pytest.mark.parametrize("bad", [{"obscuration": 10}, {"min_dz": -1}, {"radii": (2, 1)}])
def test_impossible_cuts_are_refused(bad):
    with pytest.raises(InputError):
        hl.Cuts(**bad)
