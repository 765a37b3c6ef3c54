"""Galaxy shapes and how they answer a shear (Han 2.2 and 3.1). A shape is the complex χ₁ + iχ₂."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray

from halolib.catalogues.response import SourceArrays
from halolib.errors import HalolibWarning

Shapes = NDArray[np.complex128]


def distortion(axis_ratio: ArrayLike, angle: ArrayLike) -> Shapes:
    """χ = (1 − q²)/(1 + q²) e^{2iφ} (Eq. 3), for a major axis `angle` degrees from x towards y.

    Parameters
    ----------
    axis_ratio : array_like
        q, the minor axis over the major.
    angle : array_like
        In degrees.

    Returns
    -------
    numpy.ndarray
        χ₁ + iχ₂.
    """
    q = np.asarray(axis_ratio, float)
    return (1 - q**2) / (1 + q**2) * np.exp(2j * np.radians(angle))


def in_rotated_frame(shape: ArrayLike, angle: ArrayLike) -> Shapes:
    """The same shape, measured from axes turned by `angle` degrees from x towards y (Eq. 4–5).

    Parameters
    ----------
    shape : array_like
        χ₁ + iχ₂.
    angle : array_like
        In degrees.

    Returns
    -------
    numpy.ndarray
        χ₁ + iχ₂ in the new frame.
    """
    return np.asarray(shape) * np.exp(-2j * np.radians(angle))


def sheared(shape: ArrayLike, g: ArrayLike) -> Shapes:
    """A distortion after the reduced shear `g`, exactly. To first order in g this is Eq. 6.

    Parameters
    ----------
    shape : array_like
        The intrinsic distortion χ₁ + iχ₂.
    g : array_like
        The reduced shear g₁ + ig₂.

    Returns
    -------
    numpy.ndarray
        The observed distortion.
    """
    chi, g = np.asarray(shape, complex), np.asarray(g, complex)
    return (chi + 2 * g + g**2 * chi.conj()) / (1 + np.abs(g) ** 2 + 2 * (g * chi.conj()).real)


def responsivity(shape: ArrayLike, sigma_e: ArrayLike, shape_noise: float) -> float:
    """ℛ from measured distortions, each weighted by its inverse variance (Eq. 43).

    Its expected value is ``1 - shape_noise**2`` (Eq. 8), which is what fits and stacks use.

    Parameters
    ----------
    shape : array_like
        The distortions χ₁ + iχ₂.
    sigma_e : array_like
        The measurement error of one component.
    shape_noise : float
        The intrinsic scatter of one component.

    Returns
    -------
    float
        ℛ, so that the mean distortion is 2ℛ times the shear.
    """
    size, error = np.broadcast_arrays(np.abs(shape), sigma_e)
    f = shape_noise**2 / (shape_noise**2 + error**2)
    return float(np.average(1 - (1 - f) * shape_noise**2 - f**2 * size**2 / 2, weights=f))


def saturation(sources: SourceArrays) -> float:
    """The k in E[e] = response × g/(1 + k g²), which matters behind a massive cluster.

    Averaging `sheared` over Gaussian intrinsic distortions of variance σ² = 1 − ℛ gives, to third
    order in g, k = (1 − 5σ² + 12σ⁴)/ℛ. The mean of a shear is g itself, so its k is 0.
    """
    if sources.kind == "shear" or not len(sources.response):
        return 0.0
    variance = min(max(1 - sources.response.mean() / 2, 0), 0.25)
    return float((1 - 5 * variance + 12 * variance**2) / (1 - variance))


def warn_if_misoriented(declared: float, mirrored: float) -> None:
    """Warn if another convention for the shapes would give a far stronger tangential signal.

    The arguments are signal-to-noise ratios: as declared, and with the sign of χ₂ reversed.
    """
    rivals = {
        "with the other x_axis": mirrored,
        "with the sign of e1 reversed, as when angles are measured from north": -mirrored,
        "with the signs of both e1 and e2 reversed": -declared,
    }
    change, best = max(rivals.items(), key=lambda rival: rival[1])
    if best > max(4, 2 * declared):
        message = (
            f"The tangential signal is {declared:.1f}σ, but would be {best:.1f}σ {change}. "
            "Check the convention of the shapes."
        )
        warnings.warn(message, HalolibWarning, stacklevel=3)
