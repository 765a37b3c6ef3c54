from dataclasses import replace

import numpy as np
import pytest
from colossus.halo.profile_nfw import NFWProfile
from scipy.spatial import KDTree

import halolib as hl
from halolib import halos, mocks, samples
from halolib.catalogues.sky import unit_vectors
from halolib.cosmology import C_LIGHT, G, comoving_distance, comoving_volume
from halolib.errors import InputError
from halolib.groups.mass_function import baldry_mass_function, binned_mass_function, maximum_volume
from halolib.mocks import cone as cone_module
from halolib.mocks.galaxies import orbits

SMALL = replace(mocks.SELECTIONS["gama-like"], footprint=hl.Footprint([(355, 5, -5, 5)]))


@pytest.mark.parametrize("name", mocks.MODELS)
@pytest.mark.parametrize("definition", ["200m", "200c"])
def test_haloes_follow_the_input_mass_function(name, definition):
    cone = mocks.light_cone(name, "gama2")
    edges, shells = np.arange(12, 14.7, 0.2), np.linspace(0, 0.6, 13)
    listed = cone.haloes[cone.haloes["z"] < shells[-1]]
    volumes = cone.survey.footprint.sky_fraction * np.diff(comoving_volume(shells, cone.cosmology))
    measured = binned_mass_function(listed[f"log_m{definition}"], volumes.sum(), edges)
    at = [
        mocks.MODELS[name].mass_function(measured["log_mass"], z, definition)
        for z in shells[1:] - 0.025
    ]
    assert np.abs(np.log10(measured["phi"] / np.average(at, 0, volumes))).max() < 0.1


@pytest.mark.parametrize("name", mocks.MODELS)
def test_galaxies_follow_baldry(name):
    cone = mocks.light_cone(name, "gama-like")
    galaxies = cone.galaxies
    volume = maximum_volume(galaxies["mag"], galaxies["z"], cone.survey, cone.cosmology, (0, 0.1))
    measured = binned_mass_function(galaxies["log_stellar_mass"], volume, np.linspace(9, 11.3, 24))
    expected = baldry_mass_function(measured["log_mass"], cone.cosmology)
    assert np.abs(np.log10(measured["phi"] / expected)).max() < 0.2


def test_first_model_resembles_gama():
    mock, real = samples.galaxy_sample("mock"), samples.galaxy_sample("gama")
    ours, theirs = mock.groups(), real.groups()
    assert len(mock.galaxies) == pytest.approx(len(real.galaxies), rel=0.3)
    assert len(ours) == pytest.approx(len(theirs), rel=0.3)
    for name in ("z", "sigma_v", "luminosity", "multiplicity_volume"):
        assert np.ma.median(ours[name]) == pytest.approx(np.ma.median(theirs[name]), rel=0.3)


@pytest.mark.parametrize(("low", "high"), [(11.9, 12.3), (13, 13.5)])
def test_haloes_cluster_by_their_bias(low, high):
    model, cone = mocks.MODELS["alder"], mocks.light_cone("alder", "gama2")
    table = cone.haloes[(cone.haloes["log_m200m"] > low) & (cone.haloes["log_m200m"] < high)]
    table = table[(table["z"] > 0.35) & (table["z"] < 0.55)][:: 3 if low < 12 else 1]
    distance = comoving_distance(table["z"], cone.cosmology)
    rng = np.random.default_rng(0)
    smooth = np.cbrt(rng.uniform(distance.min() ** 3, distance.max() ** 3, len(table)))
    data = KDTree(unit_vectors(table["ra"], table["dec"]) * distance[:, None])
    random = KDTree(unit_vectors(*cone.survey.footprint.sample(len(table), rng)) * smooth[:, None])
    dd, dr, rr = (
        np.diff(a.count_neighbors(b, [15, 25]))[0]
        for a, b in [(data, data), (data, random), (random, random)]
    )
    r = np.linspace(15, 25, 21)
    linear = np.average(
        halos.matter_correlation(r, 0.46, cone.cosmology, **model.spectrum), 0, r**2
    )
    bias = halos.halo_bias(table["log_m200m"], 0.46, cone.cosmology, "200m", **model.spectrum)
    assert np.sqrt((dd - 2 * dr + rr) / rr / linear) == pytest.approx(bias.mean(), rel=0.2)


def test_satellites_trace_nfw_in_equilibrium():
    model = replace(mocks.MODELS["alder"], satellite_concentration=1.0)
    n, log_mass, z = 200_000, 14.0, 0.1
    across, velocity = orbits(
        model, np.full(n, log_mass), np.full(n, z), np.zeros(n, bool), np.random.default_rng(0)
    )
    radius = halos.halo_radius(log_mass, z, model.cosmology, "200m")
    c = halos.duffy_concentration(log_mass, z, model.cosmology, "200m")
    x = np.linspace(1e-4, c, 5000)
    mean_square = np.average((x / c) ** 2, weights=x**2 * NFWProfile.rho(1, x))
    assert np.mean(across**2) == pytest.approx(mean_square * radius**2 / 3, rel=0.01)
    # Simulations have σ = V200/√2 to within about a tenth.
    assert velocity.std() == pytest.approx(np.sqrt(G * 10**log_mass / radius / 2), rel=0.1)


def test_a_cone_is_consistent_across_ra_zero():
    cone = mocks.light_cone("cedar", SMALL, seed=4)
    galaxies = cone.galaxies
    host = cone.haloes[galaxies["halo_id"] - 1]
    assert np.all(host["log_m200c"] == galaxies["log_m200c_true"])
    assert cone.haloes["n_members"].sum() == len(galaxies)
    assert np.all((host["n_members"] == 1) == np.ma.getmaskarray(galaxies["group_id"]))
    central = np.asarray(galaxies["is_central"])
    assert np.all(
        host["log_central_stellar_mass"][central] == galaxies["log_stellar_mass"][central]
    )
    assert 150 < np.std(C_LIGHT * (galaxies["z"] - host["z"])[central]) < 450
    assert galaxies["mag_i"].max() < 19.2 and galaxies["z"].max() < 0.1
    assert SMALL.footprint.contains(galaxies["ra"], galaxies["dec"]).all()
    assert 0.3 < np.mean(galaxies["ra"] < 180) < 0.7
    assert np.any(cone.haloes["n_members"] == 0)


def test_the_seed_fixes_the_cone():
    make = cone_module._tables.__wrapped__
    first, again, other = (make(mocks.MODELS["birch"], SMALL, seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first["z"], again["z"])
    assert not np.array_equal(first["z"][:100], other["z"][:100])


def test_skipping_light_haloes_loses_no_galaxies():
    """The census skips different haloes, so the two must agree on how many galaxies are bright."""
    census = mocks.halo_census("alder", absolute_limit=-20, z=0.25, volume=3e7)
    cone = mocks.light_cone("alder", "gama2")
    galaxies, h = cone.galaxies, cone.cosmology.h
    absolute = cone.survey.absolute_magnitude(galaxies["mag"], galaxies["z"], cone.cosmology)
    bright = (absolute < -20 + 5 * np.log10(h)) & (galaxies["z"] < 0.27)
    volume = cone.survey.footprint.sky_fraction * comoving_volume(0.27, cone.cosmology)
    assert bright.sum() / volume == pytest.approx(census["n_absolute"].sum() / 3e7, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "shark"}, "alder"),
        ({"selection": "sdss"}, "gama2"),
        ({"selection": replace(SMALL, band="K")}, "bands"),
        ({"footprint": hl.Footprint([(0, 360, -90, 90)])}, "pieces"),
    ],
)
def test_impossible_cones_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        mocks.light_cone(**arguments)


def test_a_census_holds_every_halo_with_its_faint_galaxies():
    deep, shallow = (mocks.halo_census(volume=1e6, absolute_limit=limit) for limit in (-13, -18))
    grid = np.linspace(12, 16, 200)
    expected = 1e6 * np.trapezoid(mocks.MODELS["alder"].mass_function(grid, 0), grid)
    assert np.sum(deep["log_m200m"] > 12) == pytest.approx(expected, rel=0.05)
    groups = deep["log_m200m"] > 13
    assert deep["n_absolute"][groups].min() > 1
    assert deep["n_absolute"][groups].sum() > 3 * shallow["n_absolute"][groups].sum()


@pytest.mark.parametrize("name", mocks.MODELS)
def test_cluster_centrals_are_as_heavy_as_published_ones(name):
    model, masses = mocks.MODELS[name], np.array([14.0, 14.5, 15.0])
    moster = hl.groups.stellar_halo_relations(model.cosmology)["Moster13"]
    offset = mocks.central_stellar_mass(model, masses) - moster.log_stellar_mass(masses)
    assert np.abs(offset).max() < 0.25
