"""Haloes, drawn from the mass function and placed in a lognormal cosmic web."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from halolib import halos
from halolib.arrays import Array
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.sky import unit_vectors
from halolib.cosmology import redshift_at_distance
from halolib.mocks.universes import Model
from halolib.paths import cached

CELL = 4.0  # Mpc, comoving
SIDE = 128  # cells; the box is periodic, and a cone crosses it at a random angle
MASS_STEP = 0.05  # dex
#: The range of log M200m of the haloes that hold galaxies.
SMALLEST_HALO, LARGEST_HALO = 9.5, 15.8

_LEVELS = np.linspace(-5, 5, 81)
_SLOPES = np.linspace(0, 12, 200)
#: Haloes favour denser cells only up to this many standard deviations. With no ceiling, all
#: the clusters of a survey would pile into its few densest cells.
_CEILING = 3.0


def mass_bins(lightest: float) -> Array:
    """The centres of bins in log M200m, from the one that holds `lightest` upwards."""
    first, last = np.floor(np.array([lightest, LARGEST_HALO]) / MASS_STEP)
    return (np.arange(first, last) + 0.5) * MASS_STEP


def _wavenumbers() -> tuple[Array, ...]:
    """The three components of k on the grid of a real FFT, per Mpc."""
    full = (2 * np.pi * fft.fftfreq(SIDE, CELL)).astype(np.float32)
    return np.meshgrid(full, full, abs(full[: SIDE // 2 + 1]), indexing="ij", sparse=True)


@cached
def _amplitude(model: Model) -> Array:
    """The rms of each Fourier mode of the field g. It is the same for every seed."""
    k2 = sum(axis**2 for axis in _wavenumbers())
    k = np.linspace(0, 2 * np.pi / CELL, 2000)
    power = np.append(0, halos.matter_power(k[1:], 0, model.cosmology, **model.spectrum))
    correlation = fft.irfftn(np.interp(np.sqrt(k2), k, power).astype(np.float32)) / CELL**3
    amplitude = np.sqrt(np.maximum(fft.rfftn(np.log1p(correlation)).real, 0))
    amplitude[0, 0, 0] = 0
    return amplitude


@dataclass(frozen=True)
class Shell:
    """The space between two comoving distances, with what theory says of it at its middle `z`.

    `abundance` and `bias` have a value for each of `mass_bins`(`SMALLEST_HALO`).
    """

    near: float
    far: float
    z: float
    growth: Array
    abundance: Array
    bias: Array


@cached
def shells(model: Model, end: float, count: int) -> list[Shell]:
    """So many shells of equal depth, out to `end`. They are the same for every seed."""
    masses, cosmology, result = mass_bins(SMALLEST_HALO), model.cosmology, []
    for near, far in itertools.pairwise(np.linspace(0, end, count + 1)):
        z = float(redshift_at_distance((near + far) / 2, cosmology))
        growth = halos.growth_factor(z, cosmology, **model.spectrum)
        bias = halos.halo_bias(masses, z, cosmology, "200m", **model.spectrum)
        result.append(Shell(near, far, z, growth, model.mass_function(masses, z), bias))
    return result


class CosmicWeb:
    """A Gaussian field g, for which the density is ∝ exp g, and its linear velocities.

    g has the correlation function ln(1 + ξ), so that the density has the linear ξ of the model.
    """

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model = model
        self.rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        modes = _amplitude(model) * fft.rfftn(rng.standard_normal((SIDE,) * 3, np.float32))
        field = fft.irfftn(modes).ravel()
        self.sigma = float(field.std())
        level = (field / self.sigma - _LEVELS[0]) / (_LEVELS[1] - _LEVELS[0])
        self.level = np.clip(np.rint(level), 0, len(_LEVELS) - 1).astype(np.uint8)
        self.share = np.bincount(self.level, minlength=len(_LEVELS)) / SIDE**3
        axes = _wavenumbers()
        modes /= np.maximum(sum(axis**2 for axis in axes), 1e-12)
        self.displacement = [fft.irfftn(1j * a * modes, overwrite_x=True).ravel() for a in axes]
        self._mean_level = self._tilted(_SLOPES) @ (self.share * _LEVELS)

    def _tilted(self, slope: Array) -> Array:
        """exp(a g) at each level of g, over its mean, for each `slope` a."""
        weight = np.exp(slope[:, None] * np.minimum(_LEVELS, _CEILING))
        return weight / (weight @ self.share)[:, None]

    def _preference(self, bias: Array) -> Array:
        """The density of haloes of each `bias` at each level of g, over their mean density.

        It is ∝ exp(a g), with a such that haloes sit on average at g = `bias` σ². On large scales
        their overdensity is then `bias` times the matter's.
        """
        return self._tilted(np.interp(bias * self.sigma, self._mean_level, _SLOPES))

    def haloes(
        self, field: Footprint, shell: Shell, lightest: float, rng: np.random.Generator
    ) -> dict[str, Array]:
        """The haloes above log M200m = `lightest` in one `field` of a `shell`.

        The volume is cut into equal cells in RA, sin Dec and distance³. `velocity` is the peculiar
        velocity along the line of sight in km/s, and `z` is the cosmological redshift.
        """
        model, cosmology = self.model, self.model.cosmology
        near, far, z, growth = shell.near, shell.far, shell.z, shell.growth
        start, _, south, north = field.boxes[0]
        bottom, top = np.sin(np.radians([south, north]))
        width = field.area / np.degrees(top - bottom)
        low, high = np.array([[start, bottom, near**3], [start + width, top, far**3]])
        lengths = far * np.radians(width), far * np.radians(north - south), far - near
        shape = np.ceil(np.array(lengths) / CELL).astype(int)
        step = (high - low) / shape

        ra, sin_dec, cube = (low[i] + step[i] * (np.arange(shape[i]) + 0.5) for i in range(3))
        rays = unit_vectors(ra[:, None], np.degrees(np.arcsin(sin_dec))) @ self.rotation
        cell = np.zeros(shape, np.int32)
        for axis in range(3):
            along = np.floor(rays[..., axis, None] * (np.cbrt(cube) / CELL)).astype(np.int32)
            cell = cell * SIDE + (along & (SIDE - 1))
        level = self.level[cell.ravel()]
        cells_at = np.bincount(level, minlength=len(_LEVELS))

        masses = mass_bins(lightest)
        abundance, bias = shell.abundance[-len(masses) :], shell.bias[-len(masses) :]
        volume = field.sky_fraction * 4 / 3 * np.pi * (far**3 - near**3) / level.size
        mean = abundance * MASS_STEP * volume
        counts = rng.poisson(mean[:, None] * self._preference(bias * growth) * cells_at)
        mass_bin, at = (np.repeat(i.ravel(), counts.ravel()) for i in np.indices(counts.shape))
        rank = (np.cumsum(cells_at) - cells_at)[at] + rng.integers(cells_at[at])
        chosen = np.argsort(level, kind="stable")[rank]

        index = np.array(np.unravel_index(chosen, shape))
        ra, sin_dec, cube = low[:, None] + step[:, None] * (index + rng.random(index.shape))
        rate = cosmology.Om(z) ** 0.55 * growth * 100 * model.h * cosmology.efunc(z) / (1 + z)
        home = cell.ravel()[chosen]
        displacement = np.column_stack([component[home] for component in self.displacement])
        outwards = np.einsum("ij,ij->i", displacement, rays[index[0], index[1]])
        return {
            "ra": ra % 360,
            "dec": np.degrees(np.arcsin(sin_dec)),
            "z": redshift_at_distance(np.cbrt(cube), cosmology),
            "velocity": rate * outwards,
            "log_m200m": masses[mass_bin] + MASS_STEP * (rng.random(len(at)) - 0.5),
        }
