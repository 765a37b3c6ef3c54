"""The projected NFW halo (Han 3.2), and the shear that it puts on sources."""

import functools
from dataclasses import dataclass
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from halolib import halos
from halolib.arrays import Array, Indices
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.lensing.engine.parallel import kernel, over_rows

SURFACE_DENSITY = u.Msun / u.pc**2
#: Weak lensing ends about here. Above it, the convergence in the reduced shear levels off.
MAX_CONVERGENCE = 0.5

_LOG_X_MIN, _LOG_X_MAX, _STEPS_PER_E_FOLD = -24.0, 20.0, 128


def nfw_shapes(x: ArrayLike) -> tuple[Array, Array]:
    """Σ and ΔΣ in units of 2ρₛrₛ at x = r/rₛ > 0 (Wright and Brainerd 2000).

    With F = arcsech(x)/√(1 − x²), continued past x = 1, they are f = (1 − F)/(x² − 1) and
    g = 2(F + ln(x/2))/x² − f. Both subtract nearly equal numbers near x = 1 and at small x, where
    series stand in.
    """
    x = np.asarray(x, float)
    y = (1 - x) * (1 + x)
    root, log = np.sqrt(np.abs(y)), np.log(x / 2)
    with np.errstate(all="ignore"):
        big_f = np.where(y > 0, np.log((1 + root) / x), np.arctan(root)) / root
        near_one = np.abs(y) < 0.1
        f = np.where(near_one, polyval(y, 1 / np.arange(3, 37, 2)), (big_f - 1) / y)
        big_f = np.where(near_one, 1 + y * f, big_f)
        small_x = 1 / 2 + x**2 * (13 / 16 + 3 / 4 * log + x**2 * (9 / 8 + 5 / 4 * log))
        return f, np.where(x < 0.005, small_x, 2 * (big_f + log) / x**2 - f)


@functools.cache
def _spline() -> Array:
    """Cubics through f and g between close steps in ln x, good to a part in 10⁸."""
    steps = int((_LOG_X_MAX - _LOG_X_MIN) * _STEPS_PER_E_FOLD) + 1
    knots = np.linspace(0, 1, 4)
    x = np.exp(_LOG_X_MIN + (np.arange(steps)[:, None] + knots) / _STEPS_PER_E_FOLD)
    inverse = np.linalg.inv(np.vander(knots, increasing=True))
    return np.hstack([shape @ inverse.T for shape in nfw_shapes(x)])


@kernel
def _look_up(spline: Array, log_x: float) -> tuple[float, float]:
    position = (min(max(log_x, _LOG_X_MIN), _LOG_X_MAX) - _LOG_X_MIN) * _STEPS_PER_E_FOLD
    whole = np.floor(position) if position >= 0 else 0.0  # NaN must not become an index
    i, t = np.uint32(np.int32(whole)), position - whole
    f = spline[i, 0] + t * (spline[i, 1] + t * (spline[i, 2] + t * spline[i, 3]))
    g = spline[i, 4] + t * (spline[i, 5] + t * (spline[i, 6] + t * spline[i, 7]))
    return f, g


@kernel
def _reduction(kappa: float, saturating: float) -> float:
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
        f, g = _look_up(spline, log_x[i])
        out[i] = g if which else f


@kernel
def _profile_sums(
    first: int,
    last: int,
    spline: Array,
    log_r: Array,
    weights: Array,
    log_scale: Array,
    amplitude: Array,
    point_mass: Array | None,
    efficiency: Array,
    saturation: float,
    out: Array,
) -> None:
    nodes, points = out.shape[2], log_r.shape[1] // out.shape[2]
    for lens in range(first, last):
        for case in range(out.shape[1]):
            height, shift, s = amplitude[lens, case], log_scale[lens, case], efficiency[lens]
            node, left, total = 0, points, 0.0
            for i in range(nodes * points):  # one long loop is quicker than many of length 1
                f, g = _look_up(spline, log_r[lens, i] - shift)
                excess = height * g
                if point_mass is not None:
                    excess += point_mass[lens, case] * np.exp(-2 * log_r[lens, i]) / (1e12 * np.pi)
                excess *= _reduction(s * height * f, saturation * (s * excess) ** 2)
                total += weights[lens, i] * excess
                left -= 1
                if left == 0:
                    out[lens, case, node] = total
                    node, left, total = node + 1, points, 0.0


def profile_sums(
    log_r: Array,
    weights: Array,
    scales: tuple[Array, Array],
    efficiency: Array,
    saturation: float,
    point_mass: Array | None = None,
) -> Array:
    """Σᵢ wᵢ ΔΣ(rᵢ)/(1 − s Σ(rᵢ)) for each lens, each case of that lens and each node.

    `log_r` (ln Mpc) and `weights` are indexed [lens, node, i]. `scales`, from `NFW.scales`, and a
    central `point_mass` in Msun are indexed [lens, case]. `efficiency` is each lens's s, and
    `saturation` is that of `shapes.saturation`.
    """
    log_scale, amplitude = map(np.ascontiguousarray, scales)
    out = np.empty((*amplitude.shape, log_r.shape[1]))
    rows = (values.reshape(len(out), -1) for values in (log_r, weights))
    arguments = _spline(), *rows, log_scale, amplitude, point_mass, efficiency, saturation
    over_rows(_profile_sums, len(out), 4 * out.size * log_r.shape[2], *arguments, out)
    return out


@kernel
def _add_shear(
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
    for lens in range(len(start) - 1):
        height, shift = amplitude[lens], log_scale[lens]
        for p in range(np.uint64(start[lens]), np.uint64(start[lens + 1])):
            f, g = _look_up(spline, log_r[p] - shift)
            tangential, s = height * efficiency[p] * g, source[p]
            field[s, 0] -= tangential * cos[p]
            field[s, 1] -= tangential * sin[p]
            field[s, 2] += height * kappa_efficiency[p] * f


def add_shear(*pairs_scales_and_field: Any) -> None:
    """Add each pair's γ₁, γ₂ and κ to its source's row of the field (Han's Eq. 13 and 16)."""
    _add_shear(_spline(), *pairs_scales_and_field)


@kernel
def reduce_field(field: Array, saturation: float) -> None:
    """Turn rows of (γ₁, γ₂, κ) into (g₁, g₂, κ) in place, where g = γ/(1 − κ), then saturated."""
    for s in range(len(field)):
        factor = _reduction(field[s, 2], saturation * (field[s, 0] ** 2 + field[s, 1] ** 2))
        field[s, 0] *= factor
        field[s, 1] *= factor


@dataclass(frozen=True)
class NFW:
    """An NFW halo, whose one free parameter is its mass.

    `definition` is "200m" or "200c". The `concentration` is the same for all haloes if given, and
    otherwise follows Duffy et al. (2008), which for M200m is Han's Eq. 14.
    """

    definition: str = "200m"
    concentration: float | None = None

    def __post_init__(self) -> None:
        halos.check_definition(self.definition)
        if self.concentration is not None and not 0 < self.concentration < np.inf:
            raise InputError(f"The concentration must be positive, not {self.concentration}.")

    def concentrations(
        self, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW = DEFAULT_COSMOLOGY
    ) -> Array:
        """c = R/rₛ for each halo."""
        if self.concentration is None:
            return halos.duffy_concentration(log_mass, z, cosmology, self.definition)
        return np.full(
            np.broadcast_shapes(np.shape(log_mass), np.shape(z)), self.concentration, float
        )

    def scales(
        self, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW, boost: ArrayLike = 1.0
    ) -> tuple[Array, Array]:
        """ln(rₛ/Mpc), and 2ρₛrₛ in Msun/pc², with the concentration multiplied by `boost`."""
        return scales_from(self.pivots(z, cosmology), log_mass, boost)

    def pivots(self, z: ArrayLike, cosmology: FLRW) -> tuple[Array, Array, float]:
        """ln R and ln c of a halo of 1 Msun, and d ln c/d ln M. Both are power laws of mass."""
        log_c = np.log(self.concentrations(0, z, cosmology))
        slope = 0.0 if self.concentration else halos.DUFFY[self.definition][1]
        return np.log(halos.halo_radius(0, z, cosmology, self.definition)), log_c, slope

    def surface_density(
        self, r: ArrayLike, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW = DEFAULT_COSMOLOGY
    ) -> u.Quantity:
        """Σ at the physical projected radius `r` (Mpc if it has no unit). Arguments broadcast."""
        return self._projected(0, r, log_mass, z, cosmology)

    def excess_surface_density(
        self, r: ArrayLike, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW = DEFAULT_COSMOLOGY
    ) -> u.Quantity:
        """ΔΣ = Σ(<r) − Σ(r) at the physical projected radius `r`. Arguments broadcast."""
        return self._projected(1, r, log_mass, z, cosmology)

    def _projected(
        self, which: int, r: ArrayLike, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW
    ) -> u.Quantity:
        radius = u.Quantity(r, u.Mpc, copy=None).value
        if np.any(radius < 0):
            raise InputError("A projected radius cannot be negative.")
        log_scale, amplitude = self.scales(check_log_masses(log_mass), z, cosmology)
        with np.errstate(divide="ignore"):
            log_x = np.log(radius) - log_scale
        out = np.empty(log_x.size)
        over_rows(_shapes, out.size, 3 * out.size, _spline(), log_x.ravel(), which, out)
        return (out.reshape(log_x.shape) * amplitude) << SURFACE_DENSITY


def scales_from(
    pivots: tuple[Array, Array, float], log_mass: ArrayLike, boost: ArrayLike = 1.0
) -> tuple[Array, Array]:
    """`NFW.scales` from `NFW.pivots`, which a fit finds once for all its trial masses."""
    (log_r, log_c, slope), ln_mass = pivots, np.log(10) * np.asarray(log_mass, float)
    log_c = log_c + slope * ln_mass + np.log(boost)
    log_scale = log_r + ln_mass / 3 - log_c
    amplitude = np.exp(ln_mass - 2 * log_scale) / halos.nfw_enclosed(np.exp(log_c))
    return log_scale, amplitude / (2e12 * np.pi)


def check_log_masses(log_mass: ArrayLike) -> Array:
    """Return log masses as floats, NaN where masked, and refuse masses that are not logarithms."""
    log_mass = np.where(np.ma.getmask(log_mass), np.nan, np.asarray(log_mass, float))
    if np.any(log_mass > 20):
        raise InputError(
            f"A log mass of {np.nanmax(log_mass):g} is impossible: give log10(M/Msun)."
        )
    return log_mass
