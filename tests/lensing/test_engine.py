"""The fast paths, against NumPy and plain dense algebra."""

from dataclasses import replace
from itertools import pairwise

import numba
import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.catalogues.sky import unit_vectors
from halolib.catalogues.sources import source_arrays
from halolib.lensing import marginal, surface
from halolib.lensing.engine.blocks import BlockMatrix
from halolib.lensing.engine.sky_index import SkyIndex, south_to_north, squared_chord
from tests.lensing import skies


@given(st.floats(-360, 720), st.floats(-90, 90), st.floats(0, np.pi))
def test_the_series_for_the_sine_is_as_good_as_numpys(ra, dec, angle):
    index = SkyIndex(np.array([ra]), np.array([dec]))
    assert index.vectors[:, 0] == pytest.approx(unit_vectors(ra, dec), abs=3e-15)
    assert squared_chord(np.array([angle])) == pytest.approx(4 * np.sin(angle / 2) ** 2, rel=1e-14)


@given(st.lists(st.floats(-90, 90), min_size=1, max_size=60), st.integers(1, 9))
def test_bands_hold_every_row_once_from_south_to_north(dec, count):
    dec = np.array(dec)
    bands = south_to_north(dec, count)
    assert len(bands) <= count
    assert sorted(np.concatenate(bands)) == list(range(len(dec)))
    assert all(dec[a].max() <= dec[b].min() for a, b in pairwise(bands))


@given(st.integers(0, 999), st.integers(4, 9))
def test_a_block_matrix_is_its_dense_one(seed, nodes):
    rng, lenses = np.random.default_rng(seed), 7
    present = np.tril(rng.random((lenses, lenses)) < 0.2) | np.eye(lenses, dtype=bool)
    present[3] = present[:, 3] = False  # a lens with no sources
    row, column = np.nonzero(present)
    blocks = rng.normal(size=(len(row), nodes, nodes)).astype(np.float32).astype(float)
    blocks[row == column] = np.eye(nodes)
    dense = np.zeros((lenses, nodes, lenses, nodes))
    dense[row, :, column], dense[column, :, row] = blocks, blocks.transpose(0, 2, 1)
    matrix = BlockMatrix.of(blocks, row, column, lenses)
    v, chain = rng.normal(size=(lenses, nodes)), rng.normal(size=(3, lenses))
    assert matrix @ v == pytest.approx(np.einsum("ljmk,mk->lj", dense, v))
    assert matrix.square(v) == pytest.approx(np.einsum("lj,ljmk,mk", v, dense, v))
    expected = np.einsum("pl,lj,ljmk,mk,qm->pq", chain, v, dense, v, chain)
    assert matrix.chained(v, chain) == pytest.approx(expected)
    cuts = [cut for cut in range(lenses + 1) if not present[cut:, :cut].any()]
    assert matrix.islands.tolist() == cuts


def test_a_source_at_a_lenss_own_position_is_not_sheared():
    lenses = skies.groups(40, 100, np.random.default_rng(0), z=(0.2, 0.21))
    blank = skies.read(
        Table({"ra": lenses["ra"], "dec": lenses["dec"], "e1": [0.0] * 100, "e2": [0.0] * 100})
    )
    shapes = hl.lensing.lens_sources(blank, lenses, 14.0, noise=False)
    assert np.hypot(shapes["e1"], shapes["e2"]).max() < 0.01


def test_arrays_of_sources_must_have_one_length(field):
    arrays = source_arrays(field.sources)
    with pytest.raises(hl.InputError, match="sources have 1 of z"):
        replace(arrays, z=arrays.z[:1])


@pytest.fixture(scope="module")
def two_fields():
    """Groups in two fields, and a third field of sources that no lens reaches."""
    rng = np.random.default_rng(0)
    lenses = skies.groups(0.5, 15, rng, log_mass=14.3)
    shapes = skies.lensed(lenses, 0.5, 10, rng)

    def moved(table, north):
        table = table.copy()
        table["dec"] += north
        return table

    sources = skies.noisy(vstack([shapes, moved(shapes, 3), moved(shapes, 30)]), rng)
    lenses = vstack([lenses, moved(lenses, 3)], metadata_conflicts="silent")
    return hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(0.1, 1), structure=False)


def test_the_curvature_is_that_of_the_likelihood(two_fields):
    fit = two_fields.fit(hl.PowerLaw(z=0.3), free=["concentration", "central_mass"], as_limits=True)
    problem, b, step = fit.problem, two_fields.compressed.b, 0.003
    at, moves = np.array([14.2, 0.3, 0.6, 12.0]), step * np.eye(4)
    _, gradient, hessian = problem.about(at)(b)

    def slope(point):
        ends = [[problem.log_likelihood(b, point + s * move) for move in moves] for s in (1, -1)]
        return np.subtract(*ends) / (2 * step)

    falls = np.array([slope(at - move) - slope(at + move) for move in moves]) / (2 * step)
    assert gradient == pytest.approx(slope(at), abs=0.002 * np.abs(gradient).max())
    assert hessian == pytest.approx(falls, abs=0.002 * np.abs(hessian).max())


def test_threads_change_neither_a_marginal_fit_nor_a_chain(two_fields, monkeypatch):
    monkeypatch.setattr(marginal, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(surface, "_WORTH_THREADS", 1)
    assert 15 in two_fields.compressed.matrix.islands
    found, centred = [], hl.Systematics(centre_offset=0)
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        median = two_fields.marginalise(hl.PowerLaw(), centred).values["log_mass"]
        found.append(np.append(median, two_fields.sample(two_fields.fit(hl.PowerLaw())).samples))
    assert np.array_equal(*found)
