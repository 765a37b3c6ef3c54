"""Climb a log likelihood by Newton's method, and read errors off its curvature."""

from collections.abc import Callable, Sequence

import numpy as np

from halolib.arrays import Array, Mask
from halolib.errors import InputError

#: ln L, its gradient, and H = −∇∇ ln L (Han's Eq. 24).
Expansion = tuple[float, Array, Array]

#: An error of more dex than this, in the masses that a parameter sets, is no measurement.
_UNCONSTRAINED = 2.0


def natural_axes(derivatives: Array, names: Sequence[str], extra: int = 0) -> Array:
    """Steps in the parameters, as columns, that each move the lenses' masses by about one dex.

    `derivatives` is ∂ log M/∂parameter for the lenses that have sources. The last `extra`
    parameters are not the relation's, and get steps of a half.
    """
    counts = np.count_nonzero(derivatives, axis=0)
    metric = derivatives.T @ derivatives / np.sqrt(np.outer(*[np.maximum(counts, 1)] * 2))
    metric[counts == 0, counts == 0] = 1  # no lens feels it, so the fit will call it unconstrained
    size = np.sqrt(np.diag(metric))
    eigenvalues, vectors = np.linalg.eigh(metric / np.outer(size, size))
    if eigenvalues[0] < 1e-10:
        tied = [name for name, x in zip(names, vectors[:, 0], strict=False) if abs(x) > 1e-6]
        raise InputError(
            f"The parameters {tied} cannot be told apart: over the lenses that have sources, a "
            "proxy is constant or is a power of the others. Leave one out, or fix its slope."
        )
    axes = np.eye(len(metric) + extra) / 2
    axes[: len(metric), : len(metric)] = vectors / np.sqrt(eigenvalues) / size[:, None]
    return axes


def maximise(
    objective: Callable[[Array], Expansion],
    start: Array,
    axes: Array,
    tolerance: float,
    first: Expansion | None = None,
    bounds: Array | None = None,
) -> tuple[Array, float, Array]:
    """The best parameters, with ln L and H there. The last step gains under `tolerance`.

    Far from a peak ln L is flat or convex, so each step uses the size of the curvature, goes at
    most one of the `axes` in any direction, and is halved until it climbs. `bounds` has a row of
    lowest values and one of highest. A parameter that presses against either stays there.
    """
    low, high = (-np.inf, np.inf) if bounds is None else bounds
    values = np.asarray(start, float)
    height, gradient, hessian = first or objective(values)
    for _ in range(100):
        held = np.where(gradient > 0, values >= high, values <= low)
        loose = _axes_without(axes, held) if held.any() else axes
        curvature, directions = np.linalg.eigh(loose.T @ hessian @ loose)
        turned = loose @ directions
        slope = gradient @ turned
        step = np.clip(slope / np.maximum(np.abs(curvature), 1e-9), -1, 1)
        if slope @ step < 2 * tolerance:  # so near the top that the quadratic form will do
            gain = slope @ step - curvature @ step**2 / 2
            return np.clip(values + turned @ step, low, high), height + gain, hessian
        for _ in range(8):
            moved = np.clip(values + turned @ step, low, high)
            trial = objective(moved)
            if trial[0] > height:
                break
            step /= 3
        else:
            break
        values = moved
        height, gradient, hessian = trial
    return values, height, hessian


def _axes_without(axes: Array, held: Mask) -> Array:
    """Axes of the same length that leave the `held` parameters where they are."""
    inverse = np.linalg.inv(axes)[:, ~held]
    loose = np.zeros(inverse.shape)
    loose[~held] = np.linalg.inv(np.linalg.cholesky(inverse.T @ inverse)).T
    return loose


def covariance_from(hessian: Array, axes: Array) -> Array:
    """H⁻¹. A parameter that the data leave free gets an infinite variance, and no correlations."""
    curvature, directions = np.linalg.eigh(axes.T @ hessian @ axes)
    scaled = axes @ directions / np.sqrt(np.maximum(curvature, 1e-3))
    covariance = scaled @ scaled.T
    free = np.diag(covariance) > _UNCONSTRAINED**2 * np.sum(axes**2, axis=1)
    covariance[free], covariance[:, free] = 0, 0
    covariance[free, free] = np.inf
    return covariance
