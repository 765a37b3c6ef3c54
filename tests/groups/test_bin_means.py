import numpy as np
import pytest

from halolib.groups.bin_means import mean_over_bins


def test_every_bin_counts_once_however_few_groups_it_holds():
    errors = np.random.default_rng(0).normal(0, 0.3, 20_000)
    estimate = np.append(np.full(20_000, 12.6), [13.6, 14.6, np.nan])
    truth = estimate - np.append(errors, [0.3, 0.3, 0])
    assert mean_over_bins(estimate, truth) == pytest.approx((0.2, 0.1), abs=0.005)
