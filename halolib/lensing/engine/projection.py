"""Tables of a projected profile, and the compiled loops that look values up in them.

A profile is two functions of x = r/rₛ: f for the surface density, and g for its excess.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from halolib.arrays import Array, Indices
from halolib.lensing.engine.parallel import kernel, over_rows

#: Weak lensing ends about here. Above it, the convergence in the reduced shear levels off.
MAX_CONVERGENCE = 0.5
LOG_X_MIN, LOG_X_MAX, STEPS_PER_E_FOLD = -24.0, 20.0, 128

# The table of smoothed profiles has these ranges of ln x and of ln(σ/rₛ), in steps of _STEP.
_SMOOTH_X, _SMOOTH_WIDTH, _STEP = (-13.0, 14.0), (-11.0, 12.0), 0.2


@dataclass(frozen=True)
class ProfileTable:
    """Cubics through f and g between close steps in ln x, good to a part in 10⁸."""

    spline: Array

    @classmethod
    def of(cls, shapes: Callable[[Array], tuple[Array, Array]]) -> "ProfileTable":
        """The table of a function that takes x to f and g."""
        steps = int((LOG_X_MAX - LOG_X_MIN) * STEPS_PER_E_FOLD) + 1
        knots = np.linspace(0, 1, 4)
        x = np.exp(LOG_X_MIN + (np.arange(steps)[:, None] + knots) / STEPS_PER_E_FOLD)
        inverse = np.linalg.inv(np.vander(knots, increasing=True))
        return cls(np.hstack([shape @ inverse.T for shape in shapes(x)]))

    def centred(self, which: int, log_x: Array) -> Array:
        """f if `which` is 0, or g if it is 1."""
        out = np.empty(log_x.size)
        over_rows(_shapes, out.size, 3 * out.size, self.spline, log_x.ravel(), which, out)
        return out.reshape(log_x.shape)

    def smoothed(self, which: int, log_x: Array, log_width: Array) -> Array:
        """The same, smoothed by a Gaussian that is exp(`log_width`) scale radii wide an axis."""
        log_x, log_width = np.broadcast_arrays(log_x, log_width)
        return _smoothed_shapes(self.surface, log_x.flatten(), log_width.flatten(), which).reshape(
            log_x.shape
        )

    @functools.cached_property
    def surface(self) -> Array:
        """B-spline coefficients of the smoothed f and g, indexed [ln width, ln x, which]."""
        from scipy.ndimage import spline_filter

        log_x = np.arange(_SMOOTH_X[0], _SMOOTH_X[1] + _STEP / 2, _STEP)
        log_width = np.arange(_SMOOTH_WIDTH[0], _SMOOTH_WIDTH[1] + _STEP / 2, _STEP)
        # The kernel depends on x/width alone, which takes few values on this grid.
        steps = np.rint((log_x - log_width[:, None]) / _STEP).astype(int)
        ratios = np.exp(_STEP * np.arange(steps.min(), steps.max() + 1))
        index, planes = steps - steps.min(), []
        for which in (0, 1):
            at, weights = smoothing_nodes(np.minimum(ratios, 1e4), 2 * which, 32)
            log_at = np.log(at * np.maximum(ratios / 1e4, 1)[:, None])
            values = self.centred(which, log_at[index] + log_width[:, None, None])
            planes.append(spline_filter(np.sum(values * weights[index], axis=2), mode="nearest"))
        return np.stack(planes, axis=2)


def smoothing_nodes(r: Array, spin: int, points: int) -> tuple[Array, Array]:
    """Radii r′ and weights, on a new last axis, that smooth a round field with a unit Gaussian.

    For a field of this `spin` (0 for Σ, 2 for ΔΣ) the result is exactly
    ∫ field(r′) r′ exp(−(r² + r′²)/2) I_spin(r r′) dr′.
    """
    from scipy.special import ive

    r = r[..., None]
    t, weights = np.polynomial.legendre.leggauss(points)
    low, high = np.maximum(r - 4.5, 0), np.maximum(r + 4.5, 5.5)
    at = low + (high - low) * (t + 1) / 2
    density = at * np.exp(-((r - at) ** 2) / 2) * ive(spin, r * at)
    return at, density * weights * (high - low) / 2


@kernel
def look_up(spline: Array, log_x: float) -> tuple[float, float]:
    """f and g at ln x."""
    position = (min(max(log_x, LOG_X_MIN), LOG_X_MAX) - LOG_X_MIN) * STEPS_PER_E_FOLD
    whole = np.floor(position) if position >= 0 else 0.0  # NaN must not become an index
    i, t = np.uint32(np.int32(whole)), position - whole
    f = spline[i, 0] + t * (spline[i, 1] + t * (spline[i, 2] + t * spline[i, 3]))
    g = spline[i, 4] + t * (spline[i, 5] + t * (spline[i, 6] + t * spline[i, 7]))
    return f, g


@kernel
def reduction(kappa: float, saturating: float) -> float:
    """g/γ = 1/(1 − κ), over 1 + k g² where `saturating` is k γ².

    κ bends smoothly towards a ceiling once it passes MAX_CONVERGENCE.
    """
    if kappa > MAX_CONVERGENCE:
        excess = kappa - MAX_CONVERGENCE
        kappa = MAX_CONVERGENCE + excess / np.sqrt(1 + (5 * excess) ** 2)
    return (1 - kappa) / ((1 - kappa) ** 2 + saturating)


@kernel
def _shapes(first: int, last: int, spline: Array, log_x: Array, which: int, out: Array) -> None:
    for i in range(first, last):
        f, g = look_up(spline, log_x[i])
        out[i] = g if which else f


@kernel
def _b_spline(value: float, ends: tuple[float, float]) -> tuple[int, tuple[float, ...]]:
    """The first of the four coefficients that count at `value`, and their weights."""
    position = (min(value, ends[1] - 3 * _STEP) - ends[0]) / _STEP
    position = position if position > 1 else 1.0  # NaN must not become an index
    whole = np.floor(position)
    t = position - whole
    s = 1 - t
    weights = s**3 / 6, (4 + t * t * (3 * t - 6)) / 6, (4 + s * s * (3 * s - 6)) / 6, t**3 / 6
    return int(whole) - 1, weights


@kernel
def _look_up_smoothed(surface: Array, log_x: float, log_width: float) -> tuple[float, float]:
    row, down = _b_spline(log_width, _SMOOTH_WIDTH)
    column, across = _b_spline(log_x, _SMOOTH_X)
    f = g = 0.0
    for i in range(4):
        for j in range(4):
            cell = np.uint32(row + i), np.uint32(column + j)
            f += down[i] * across[j] * surface[cell[0], cell[1], 0]
            g += down[i] * across[j] * surface[cell[0], cell[1], 1]
    return f, g


@kernel
def _smoothed_shapes(surface: Array, log_x: Array, log_width: Array, which: int) -> Array:
    out = np.empty(len(log_x))
    for i in range(len(out)):
        f, g = _look_up_smoothed(surface, log_x[i], log_width[i])
        out[i] = g if which else f
    return out


@kernel
def profile_sums(
    first: int,
    last: int,
    spline: Array,
    log_r: Array,
    weights: Array,
    log_scale: Array,
    amplitude: Array,
    point_mass: Array | None,
    surface: Array | None,
    log_width: Array,
    efficiency: Array,
    saturation: float,
    out: Array,
) -> None:
    """Set out[lens, case, node] to Σᵢ wᵢ ΔΣ(rᵢ)/(1 − s Σ(rᵢ)), where s is the lens's `efficiency`.

    `log_r` and `weights` are indexed [lens, node × i], and the haloes [lens, case]. Given a
    `surface`, they are smoothed by exp(`log_width`[case]) Mpc; the `point_mass` is not.
    """
    nodes, points = out.shape[2], log_r.shape[1] // out.shape[2]
    for lens in range(first, last):
        for case in range(out.shape[1]):
            height, shift, s = amplitude[lens, case], log_scale[lens, case], efficiency[lens]
            node, left, total = 0, points, 0.0
            for i in range(nodes * points):  # one long loop is quicker than many of length 1
                log_x = log_r[lens, i] - shift
                if surface is None:
                    f, g = look_up(spline, log_x)
                else:
                    f, g = _look_up_smoothed(surface, log_x, log_width[case] - shift)
                excess = height * g
                if point_mass is not None:
                    excess += point_mass[lens, case] * np.exp(-2 * log_r[lens, i]) / (1e12 * np.pi)
                excess *= reduction(s * height * f, saturation * (s * excess) ** 2)
                total += weights[lens, i] * excess
                left -= 1
                if left == 0:
                    out[lens, case, node] = total
                    node, left, total = node + 1, points, 0.0


@kernel
def add_shear(
    spline: Array,
    start: Indices,
    source: Indices,
    log_r: Array,
    cos: Array,
    sin: Array,
    efficiency: Array,
    kappa_efficiency: Array,
    log_scale: Array,
    amplitude: Array,
    field: Array,
) -> None:
    """Add each pair's γ₁, γ₂ and κ to its source's row of the field (Han's Eq. 13 and 16)."""
    for lens in range(len(start) - 1):
        height, shift = amplitude[lens], log_scale[lens]
        for p in range(np.uint64(start[lens]), np.uint64(start[lens + 1])):
            f, g = look_up(spline, log_r[p] - shift)
            tangential, s = height * efficiency[p] * g, source[p]
            field[s, 0] -= tangential * cos[p]
            field[s, 1] -= tangential * sin[p]
            field[s, 2] += height * kappa_efficiency[p] * f


@kernel
def reduce_field(field: Array, saturation: float) -> None:
    """Turn rows of (γ₁, γ₂, κ) into (g₁, g₂, κ) in place, where g = γ/(1 − κ), then saturated."""
    for s in range(len(field)):
        factor = reduction(field[s, 2], saturation * (field[s, 0] ** 2 + field[s, 1] ** 2))
        field[s, 0] *= factor
        field[s, 1] *= factor
