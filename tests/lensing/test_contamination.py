from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord, search_around_sky
from astropy.table import Table
from scipy.integrate import cumulative_trapezoid

import halolib as hl
from halolib import halos
from halolib.cosmology import DEFAULT_COSMOLOGY, mean_density
from halolib.errors import InputError
from halolib.lensing.contamination import source_excess
from halolib.lensing.simulate import unlensed_sources
from halolib.lensing.two_halo import two_halo_excess_surface_density

FIELD = hl.Footprint([(358, 2, -1, 1)])
EDGES = [0.1, 0.3, 1.0] * u.Mpc


def random_lenses(n, seed=1):
    ra, dec = FIELD.sample(n, np.random.default_rng(seed))
    return Table({"ra": ra, "dec": dec, "z": np.full(n, 0.2)})


def test_members_are_counted_and_a_buffer_removes_them():
    lenses, sources = random_lenses(200), unlensed_sources(FIELD, n=40_000)
    distance = DEFAULT_COSMOLOGY.angular_diameter_distance(0.2)
    centres = SkyCoord(lenses["ra"], lenses["dec"], unit="deg")
    members = centres.directional_offset_by(90 * u.deg, 0.2 * u.Mpc / distance * u.rad)
    sources["ra"][:200], sources["dec"][:200] = members.ra.deg, members.dec.deg
    sources["z"][:200] = 0.3

    tight, wide = (source_excess(lenses, sources, FIELD, EDGES, dz) for dz in (0.01, 0.3))
    behind = sources[sources["z"] > 0.21]
    angles = search_around_sky(centres, SkyCoord(behind["ra"], behind["dec"]), 0.2 * u.deg)[2]
    assert list(tight["n_pairs"]) == list(np.histogram(angles.rad * distance, EDGES)[0])
    area = np.pi * np.degrees(1 / distance.value) ** 2 * (0.3**2 - 0.1**2)
    expected = 1 / (area * len(behind) / FIELD.area)
    assert tight["excess"][0] == pytest.approx(expected, abs=3 * tight["error"][0])
    assert tight["excess"][0] > 4 * tight["error"][0]
    assert np.all(np.abs(wide["excess"]) < 3 * wide["error"])


def test_impossible_counts_are_refused():
    lenses, sources = random_lenses(50), unlensed_sources(FIELD, n=100)
    with pytest.raises(InputError, match="rising"):
        source_excess(lenses, sources, FIELD, EDGES[::-1])
    with pytest.raises(InputError, match="footprint"):
        source_excess(lenses, sources, hl.Footprint([(10, 11, 0, 1)]), EDGES)


def test_two_halo_term_equals_the_projected_correlation_function():
    z, radii = 0.3, np.geomspace(2e-3, 30, 300)
    depth = np.append(0, np.geomspace(1e-4, 400, 1000))
    xi = halos.matter_correlation(np.hypot(radii[:, None], depth), z, DEFAULT_COSMOLOGY)
    sigma = 2 * mean_density(0, DEFAULT_COSMOLOGY) * np.trapezoid(xi, depth) / 1e12
    inside = sigma[0] * radii[0] ** 2 + cumulative_trapezoid(2 * radii * sigma, radii, initial=0)
    expected = (inside / radii**2 - sigma) * (1 + z) ** 2
    ours = two_halo_excess_surface_density(radii / (1 + z), z).value
    assert ours[radii > 0.1] == pytest.approx(expected[radii > 0.1], rel=0.02)
    with pytest.raises(InputError, match="100"):
        two_halo_excess_surface_density(100, z)


def test_closed_circle_cut_removes_the_signal_of_a_constant_shape():
    lenses, sources = random_lenses(4000), unlensed_sources(FIELD, n=4000)
    sources["e1"], sources["e2"] = 0.01, 0.0
    cuts = hl.Cuts.annulus(3 * u.Mpc, 6 * u.Mpc)
    without, with_cut = (
        hl.stack(lenses, sources, [3, 6] * u.Mpc, False, cuts=choice)["delta_sigma"][0]
        for choice in (cuts, replace(cuts, footprint=FIELD))
    )
    assert without < 0  # the field is wide, so most of the missing sources are north or south
    assert abs(with_cut) < 0.2 * abs(without)
