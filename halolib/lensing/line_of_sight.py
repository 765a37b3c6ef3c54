"""The noise that unrelated structure along the line of sight adds to a lensing measurement.

Everything between us and the sources shears them, and unlike shape noise that shear is shared by
neighbours. A ring of a stack, or the score of a fit, is a sum Σ a·γ over the sky with some weights
a. If the shear has the power spectrum C(ℓ), the sum has the variance

    Σ_ℓ C(ℓ) |a_E(ℓ)|²,

where a_E is the part of the weights' Fourier transform that answers a field of convergence. The
weights are mapped on the real sky, so masks, edges and overlapping lenses are allowed for.

C(ℓ) is measured from a map of the shapes, in four steps:

1. The lenses' own shear is fitted and taken out, since it is signal and not noise.
2. The power in bands of ℓ has each source's product with itself taken out, which is shape noise.
3. If what is left is under 2σ, there is no structure to allow for.
4. Otherwise the spectrum is the best one that never rises with ℓ and is never negative.
"""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from scipy import fft

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.columns import floats
from halolib.errors import HalolibWarning
from halolib.lensing.engine.grid import Image, Patch
from halolib.lensing.source_map import (
    COUNT,
    E1,
    E2,
    E_SQUARED,
    WEIGHT,
    WEIGHT_SQUARED,
    SourceMap,
)

#: Structure can be measured in a field with this many sources, and this many times a disc's area.
MIN_SOURCES, MIN_DISCS = 500, 2

_BAND_RATIO = 1.35
_PROFILE_RATIO = 3.5  # between the knots in ℓ of the lenses' own profile


def lens_amplitudes(lenses: Table, signal: Array, information: Array) -> Array:
    """A guess at each lens's r ΔΣ, from its own measurement `signal`/`information`.

    It follows the ``log_mass_guess``, if there is one. A lens that plainly departs from that keeps
    its own measurement; doing so for the rest would take structure for signal.
    """
    log_mass = np.ma.masked_invalid(floats(lenses, "log_mass_guess", default=np.nan))
    guess = np.ma.filled(10 ** (0.6 * (log_mass - log_mass.mean())), 1.0)
    seen = information > 0
    guess *= guess @ signal / (guess**2 @ information)
    measured = signal / np.where(seen, information, 1)
    departure = np.abs(measured - guess) * np.sqrt(information)
    scatter = max(1.48 * np.median(departure[seen]), 1) if seen.sum() >= 10 else 1
    return np.where(departure > 4 * scatter, measured, guess)


class _Plane:
    """The part of a patch that has sources, padded for Fourier transforms."""

    def __init__(self, patch: Patch, sources: SourceMap) -> None:
        self.patch = patch
        filled = patch.image(sources[WEIGHT]) > 0
        rows, columns = np.flatnonzero(filled.any(axis=1)), np.flatnonzero(filled.any(axis=0))
        self.rows, self.columns = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        self.weight = self.cropped(patch.image(sources[WEIGHT])).astype(np.float32)
        self.shear = self.cropped(patch.image(sources[E1] + 1j * sources[E2]) * patch.turn)
        self.shape_noise = patch.image(sources[E_SQUARED]).sum()
        self.weight_noise = patch.image(sources[WEIGHT_SQUARED]).sum()
        padding = 8 + max(self.weight.shape) // (2 if len(patch.lenses) < 30 else 12)
        self.shape = tuple(fft.next_fast_len(n + padding, real=True) for n in self.weight.shape)
        self.size = self.shape[0] * self.shape[1]
        self.ky = fft.fftfreq(self.shape[0]).astype(np.float32)[:, None]
        self.kx = fft.fftfreq(self.shape[1]).astype(np.float32)
        self.k = np.maximum(np.hypot(self.kx, self.ky), np.float32(1e-6))  # cycles per pixel
        self.spin = ((self.kx + 1j * self.ky) / self.k) ** 2

    def cropped(self, images: Image) -> Image:
        return images[..., self.rows, self.columns]

    def transform(self, images: Image) -> Image:
        return fft.fft2(images.astype(np.complex64, copy=False), self.shape)

    def own_shears(self, strengths: Array, knots: Array) -> Image:
        """The shear of the lenses, for each row of `strengths` and each of a set of profiles.

        A profile's transform is a triangle in ln ℓ about one of the `knots`, divided by ℓ.
        """
        patch, (rows, columns) = self.patch, self.weight.shape
        row = np.floor(patch.y).astype(int) - self.rows.start
        column = np.floor(patch.x).astype(int) - self.columns.start
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        points = np.zeros((len(strengths), rows, columns), np.float32)
        for image, strength in zip(points, strengths[:, patch.lenses[inside]], strict=True):
            np.add.at(image, (row[inside], column[inside]), strength)
        apart = np.log(self.k / knots[:, None, None].astype(np.float32)) / np.float32(
            np.log(_PROFILE_RATIO)
        )
        profiles = np.maximum(1 - np.abs(apart), 0) / self.k
        lenses = self.transform(points) * self.spin
        shears = fft.ifft2(lenses[:, None] * profiles, overwrite_x=True)[..., :rows, :columns]
        return shears.reshape(-1, rows * columns)


def _real_products(first: Image, second: Image) -> Array:
    """Re Σ first* second, for every row of one and every row of the other."""
    first, second = (np.ascontiguousarray(rows).view(np.float32) for rows in (first, second))
    return (first @ second.T).astype(float)


@dataclass(frozen=True)
class LineOfSight:
    """The structure in a map of `sources`, apart from lenses whose r ΔΣ is about `amplitudes`."""

    sources: SourceMap
    amplitudes: Array

    def can_measure(self, radius: Array | float) -> Mask:
        """Whether the field is large enough to measure structure across discs of each `radius`."""
        count, per_pixel = self.sources[COUNT].sum(), self.sources.per_pixel
        area = count / per_pixel * self.sources.grid.side**2 if per_pixel else 0
        return (area >= MIN_DISCS * np.pi * radius**2) & (count >= MIN_SOURCES)

    @functools.cached_property
    def _planes(self) -> list[_Plane]:
        patches, weight = self.sources.grid.patches, self.sources[WEIGHT]
        return [_Plane(patch, self.sources) for patch in patches if patch.image(weight).any()]

    def _band(self, plane: _Plane) -> Indices:
        """The band of each mode, counted from the longest wave that any plane holds."""
        longest = max(max(each.shape) for each in self._planes)
        return (np.log(np.maximum(plane.k * longest, 1)) / np.log(_BAND_RATIO)).astype(int)

    def _residuals(self) -> list[Image]:
        """Each plane's summed shapes, less the best fit of a round profile about every lens."""
        distance = np.maximum(self.sources.apertures.distance, 1e-9)
        near = self.amplitudes * self.sources.depth.efficiency / distance
        far = near * np.abs(self.amplitudes) ** (2 / 3) / distance  # mass over distance squared
        strengths = np.array([each / (np.abs(each).max() or 1) for each in (near, far)])
        longest = max(max(plane.shape) for plane in self._planes)
        knots = 0.5 / _PROFILE_RATIO ** np.arange(np.log(longest) / np.log(_PROFILE_RATIO))
        shears = [plane.own_shears(strengths, knots) for plane in self._planes]
        normal, overlap = np.zeros((len(shears[0]),) * 2), np.zeros(len(shears[0]))
        for plane, own in zip(self._planes, shears, strict=True):
            normal += _real_products(own, own * plane.weight.ravel())
            overlap += _real_products(own, plane.shear.reshape(1, -1).astype(np.complex64))[:, 0]
        scale = np.sqrt(np.diag(normal)) + 1e-30
        best = np.linalg.lstsq(normal / np.outer(scale, scale), overlap / scale, 1e-4)[0] / scale
        return [
            plane.shear - plane.weight * (best.astype(np.float32) @ own).reshape(plane.weight.shape)
            for plane, own in zip(self._planes, shears, strict=True)
        ]

    @functools.cached_property
    def spectrum(self) -> Array:
        """The power of the shear in each band, in units of a pixel's area."""
        bands = [self._band(plane).ravel() for plane in self._planes]
        count = max((band.max() for band in bands), default=0) + 1
        if not bands:
            return np.zeros(count)
        excess, norm, variance = np.zeros((3, count))
        for plane, band, residual in zip(self._planes, bands, self._residuals(), strict=True):
            modes = np.bincount(band, minlength=count)
            shear, weight = np.abs(plane.transform(np.array([residual, plane.weight]))) ** 2
            excess += (
                np.bincount(band, shear.ravel(), count) - modes * plane.shape_noise
            ) / plane.size
            # Holes much smaller than a wave only thin its sources, and do not count as area.
            window = np.cumsum(
                np.bincount(band, weight.ravel(), count) - modes * plane.weight_noise
            )
            norm += modes * window[np.minimum(np.arange(count) + 4, count - 1)] / plane.size**2
            filled = min(weight[0, 0] / max(window[-1], 1e-30), 1)
            variance += modes * (plane.shape_noise / plane.size) ** 2 / filled
        known = (norm > 0) & (variance > 0)
        power, trust = excess[known] / norm[known], norm[known] ** 2 / variance[known]
        typical = _BAND_RATIO ** -np.flatnonzero(known)  # cosmic shear falls about as 1/ℓ
        if not np.sum(trust * typical * power) > 2 * np.sqrt(np.sum(trust * typical**2)):
            return np.zeros(count)
        from scipy.optimize import isotonic_regression

        falling = isotonic_regression(power, weights=trust, increasing=False).x
        return np.interp(np.arange(count), np.flatnonzero(known), np.maximum(falling, 0))

    def covariance(self, sums: int, weights: Callable[[Patch], Image]) -> tuple[Array, Array]:
        """The covariance of some `sums` Σ a·γ, and of the same with every shape turned by 45°.

        `weights` gives a patch's complex images of a, one for each sum, in the patch's own frame.
        """
        tangential, cross = np.zeros((2, sums, sums))
        for plane in self._planes if self.spectrum.any() else ():
            # Averaging in pixels has smoothed the spectrum that was measured.
            power = self.spectrum[self._band(plane)] / (np.sinc(plane.kx) * np.sinc(plane.ky)) ** 2
            modes = plane.transform(plane.cropped(weights(plane.patch)))
            spin = np.where(plane.spin == 0, 1, plane.spin.conj())
            modes *= (spin * np.sqrt(power / plane.size)).astype(np.complex64)
            # These are a_E + i a_B, and the mode opposite is the conjugate of a_E − i a_B.
            opposite = np.roll(modes[:, ::-1, ::-1], 1, axis=(1, 2)).conj().reshape(sums, -1)
            modes = modes.reshape(sums, -1)
            both, difference = _real_products(modes, modes), _real_products(modes, opposite)
            tangential += (both + (difference + difference.T) / 2) / 2
            cross += (both - (difference + difference.T) / 2) / 2
        return tangential, cross


def warn_of_small_field(what: str) -> None:
    """Say that the errors of `what` leave structure out."""
    message = (
        f"The field is too small to measure structure along the line of sight, so the errors of "
        f"{what} are from shape noise alone, and may be too small. Give sources that reach further "
        "beyond the lenses, or structure=False to accept this."
    )
    warnings.warn(message, HalolibWarning, stacklevel=4)
