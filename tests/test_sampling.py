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


def test_a_curved_posterior_with_a_hard_edge_has_its_known_quantiles():
    def banana(points):
        x, y = points.T
        return np.where(x > 0, -x - (y - x**2 / 2) ** 2 / 2, -np.inf)

    posterior = sample_posterior(banana, np.abs(START), "xy", seed=2, lengths=200)
    x, y = posterior.samples.T
    assert posterior.converged
    assert np.quantile(x, [0.1, 0.5, 0.95]) == pytest.approx(-np.log([0.9, 0.5, 0.05]), rel=0.1)
    assert np.std(y - x**2 / 2) == pytest.approx(1, abs=0.05)
