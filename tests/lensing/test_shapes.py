import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve

import halolib as hl
from halolib.catalogues.sources import source_arrays
from halolib.lensing import shapes
from halolib.paths import resource
from halolib.publishing.pages import read_notebook

ratios, angles = st.floats(0.05, 1), st.floats(-180, 180)


@given(ratios, angles, st.complex_numbers(max_magnitude=0.6))
def test_distortion_and_shearing_match_galsim(q, angle, g):
    galsim = pytest.importorskip("galsim")
    intrinsic = galsim.Shear(q=q, beta=angle * galsim.degrees)
    chi = shapes.distortion(q, angle)
    assert chi == pytest.approx(intrinsic.e1 + 1j * intrinsic.e2, abs=1e-9)
    lensed = galsim.Shear(g1=g.real, g2=g.imag) + intrinsic
    assert shapes.sheared(chi, g) == pytest.approx(lensed.e1 + 1j * lensed.e2, abs=1e-9)


@given(ratios, angles, angles)
def test_turning_the_frame_turns_the_galaxy_back(q, angle, turn):
    turned = shapes.in_rotated_frame(shapes.distortion(q, angle), turn)
    assert turned == pytest.approx(shapes.distortion(q, angle - turn), abs=1e-12)


def ring(sigma, n=4000):
    """Intrinsic shapes with Rayleigh sizes, each at eight angles so that their mean is zero."""
    size = sigma * np.sqrt(-2 * np.log((np.arange(n) + 0.5) / n))
    return (size[:, None] * np.exp(2j * np.pi * np.arange(8) / 8)).ravel()


def test_mean_distortion_is_twice_the_responsivity_times_the_shear():
    assert shapes.sheared(ring(0.4), 1e-3).mean() == pytest.approx(2 * 0.84 * 1e-3, rel=1e-3)


def test_saturation_follows_the_exact_mean():
    table = Table({"ra": [0.0], "dec": [0.0], "z": [1.0], "e1": [0.1], "e2": [0.1]})
    sources = hl.read_sources(table, kind="distortion", x_axis="east", shape_noise=0.25)
    expected = 2 * (1 - 0.25**2) * 0.2 / (1 + shapes.saturation(source_arrays(sources)) * 0.2**2)
    assert shapes.sheared(ring(0.25), 0.2).mean() == pytest.approx(expected, rel=1e-3)


def test_measured_responsivity_is_one_minus_the_shape_variance():
    rng = np.random.default_rng(0)
    sigma_e = rng.uniform(0.05, 0.4, 200_000)
    e1, e2 = rng.normal(size=(2, len(sigma_e))) * np.hypot(0.4, sigma_e)
    assert shapes.responsivity(e1 + 1j * e2, sigma_e, 0.4) == pytest.approx(0.84, abs=1e-3)


def test_the_chapters_regaussianisation_gives_the_image_of_a_gaussian_psf():
    """Eq. 38 and 39 live in the chapter. GalSim draws G ⊗ f, which I′ should approach."""
    galsim = pytest.importorskip("galsim")
    cells = read_notebook(resource("notebooks", "data", "shapes.ipynb"))["cells"]
    code = {"np": np, "galsim": galsim, "fftconvolve": fftconvolve}
    for cell in cells:
        if cell["source"].startswith(("def picture", "def moments", "def gaussian")):
            exec(cell["source"], code)
    disc = galsim.Exponential(half_light_radius=0.9).shear(e1=0.3)
    psf = galsim.Moffat(beta=3.5, fwhm=1.3)
    image, star = code["picture"](galsim.Convolve(disc, psf)), code["picture"](psf)
    blur = galsim.Gaussian(sigma=0.396 * code["moments"](star)[0][0, 0] ** 0.5)
    ideal = galsim.Convolve(disc, blur).drawImage(nx=49, ny=49, scale=0.396, method="no_pixel")
    before, after = (
        np.abs(x - ideal.array).sum() for x in (image, code["regaussianise"](image, star))
    )
    assert after < before / 2
