import numpy as np
import pytest

from halolib.sampling import sample_posterior

START = np.random.default_rng(0).normal(0, 0.1, (24, 2))


def gaussian(points):
    return -0.5 * np.sum(((points - [1, -2]) / [0.5, 2]) ** 2, axis=1)


def test_recovers_a_gaussian():
    posterior = sample_posterior(gaussian, START, "ab", seed=1)
    assert posterior.converged
    assert posterior.values == pytest.approx({"a": 1, "b": -2}, rel=0.1)
    assert posterior.errors == pytest.approx({"a": 0.5, "b": 2}, rel=0.1)


def test_a_short_chain_says_so_and_repeats_with_its_seed():
    first, second = (sample_posterior(gaussian, START, "ab", 1, max_steps=40) for _ in range(2))
    assert "NOT converged" in first.verdict
    assert np.array_equal(first.samples, second.samples)
