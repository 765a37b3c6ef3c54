from dataclasses import replace

import numpy as np
import pytest

from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.groups.properties import member_rows
from halolib.samples import mock_sample


@pytest.fixture(scope="module")
def sample():
    return mock_sample("alder", "gama1", footprint=Footprint([(0, 8, 0, 5)]))


def members_expected(sample, groups, limit):
    shallow = replace(sample.survey, mag_limit=limit)
    density = shallow.number_density(floats(groups, "z"), sample.cosmology)
    return floats(groups, "multiplicity_volume") * density


def test_eq_31_predicts_the_members_that_a_shallower_survey_sees(sample):
    groups = sample.groups(10)
    rows, members = member_rows(sample.galaxies, 10)
    seen = members.sum(floats(sample.galaxies, "mag")[rows] < 18.4)
    near = floats(groups, "z") < 0.15
    expected = members_expected(sample, groups, 18.4)
    assert expected[near].sum() == pytest.approx(seen[near].sum(), rel=0.2)


def test_pairs_pass_a_shallower_selection_only_with_a_threshold_below_two(sample):
    groups = sample.groups(2)
    expected = members_expected(sample, groups, 17.8)[groups["n_members"] == 2]
    assert 1 < np.nanmax(expected) < 2
