"""The chapter's method, against Driver et al. and on universes whose haloes are known."""

import numpy as np
import pytest

import halolib as hl
from benchmarks.validation_mass_function import eco_errors, rescaled_errors
from halolib.cosmology import DEFAULT_COSMOLOGY, G, redshift_at_distance
from halolib.groups import mass_function as mf
from halolib.published import published_curve


def test_drivers_recipe_gives_drivers_points():
    sample, cosmology = hl.samples.galaxy_sample("gama"), DEFAULT_COSMOLOGY
    survey = hl.Survey("equator", hl.Footprint(hl.GAMA.footprint.boxes[:3]), 19.8)
    groups = sample.groups(5)
    chosen = survey.footprint.contains(groups["ra"], groups["dec"])
    chosen &= (groups["z"] > 0.015) & (groups["z"] < 0.25) & (groups["sigma_v_corrected"] > 0)
    groups = groups[chosen]
    volume = mf.group_volumes(groups, sample.galaxies, survey, cosmology, (0.015, 0.25), 5)
    log_mass = np.log10(13.9 * groups["sigma_v_corrected"] ** 2 * groups["r50"] / G)
    theirs = published_curve("driver2022_hmf", cosmology)[1:12]
    edges = np.append(theirs["log_mass"] - 0.1, theirs["log_mass"][-1] + 0.1)
    ours = mf.binned_mass_function(log_mass, volume, edges)
    assert len(groups) == 1733
    assert np.abs(np.log10(ours["phi"]) - theirs["log_phi_raw"]).max() < 0.22


def test_cosmic_variance_of_a_sphere_is_sigma_8():
    cosmology, sphere = DEFAULT_COSMOLOGY, hl.Footprint([(0, 360, -90, 90)])
    edge = float(redshift_at_distance(8 / cosmology.h, cosmology))
    assert mf.cosmic_variance(sphere, (0, edge), cosmology) == pytest.approx(0.81, rel=0.05)


def test_the_haloes_of_eco_are_recovered(public_data):
    assert np.abs(eco_errors(public_data)).max() < 0.15


def test_twice_the_assumed_abundance_is_recovered():
    assert np.abs(rescaled_errors(2)).max() < 0.15
