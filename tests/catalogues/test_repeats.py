import numpy as np
import pytest
from scipy.spatial import KDTree

from halolib.catalogues.repeats import RADIUS, _may_have_neighbour
from halolib.catalogues.sky import offset, unit_vectors


@pytest.mark.parametrize("centre", [(0, 0), (180, -35), (0, 80), (10, 89.9), (0, -90)])
def test_the_sieve_passes_every_close_pair_and_stops_most_of_the_rest(centre):
    ra, dec = offset(*centre, *np.random.default_rng(0).normal(0, 0.02, (2, 10_000)))
    pairs = KDTree(unit_vectors(ra, dec)).query_pairs(10 * RADIUS, output_type="ndarray")
    passed = _may_have_neighbour(ra, dec, 10 * RADIUS)
    assert len(pairs) > 100
    assert passed[pairs].all()
    assert passed.mean() < 0.3
