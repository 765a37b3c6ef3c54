"""Groups of galaxies: their members, their properties, their masses and what those are for."""

from halolib.groups import mass_function
from halolib.groups.accuracy import accuracy, binned_percentiles, coverage
from halolib.groups.bin_means import mean_over_bins
from halolib.groups.calibration import (
    calibrate_top3,
    calibrate_virial,
    load_calibration,
    prior_bounds,
    rank_forms,
)
from halolib.groups.combined import calibrate_combined
from halolib.groups.estimators import Calibration, published_intervals, van_kempen
from halolib.groups.finder import find_groups
from halolib.groups.flags import TINY_RADIUS
from halolib.groups.formulae import FORMS, log_top3_mass, virial_coefficient
from halolib.groups.group_tables import read_groups
from halolib.groups.han import han_relations
from halolib.groups.masses import HAN_Z_MAX, estimate_masses
from halolib.groups.members import Members, gapper_dispersion
from halolib.groups.membership import find_members
from halolib.groups.properties import measure_groups, member_rows
from halolib.groups.quenching import group_members, is_quenched, quenched_fraction
from halolib.groups.recommended import NetworkEstimator, recommended_estimator
from halolib.groups.stellar_halo import LOG_HALO_MASSES, StellarHaloRelation, stellar_halo_relations
from halolib.groups.survey import GAMA, Survey
from halolib.groups.training import held_out, true_hosts

__all__ = [
    "FORMS",
    "GAMA",
    "HAN_Z_MAX",
    "LOG_HALO_MASSES",
    "TINY_RADIUS",
    "Calibration",
    "Members",
    "NetworkEstimator",
    "StellarHaloRelation",
    "Survey",
    "accuracy",
    "binned_percentiles",
    "calibrate_combined",
    "calibrate_top3",
    "calibrate_virial",
    "coverage",
    "estimate_masses",
    "find_groups",
    "find_members",
    "gapper_dispersion",
    "group_members",
    "han_relations",
    "held_out",
    "is_quenched",
    "load_calibration",
    "log_top3_mass",
    "mass_function",
    "mean_over_bins",
    "measure_groups",
    "member_rows",
    "prior_bounds",
    "published_intervals",
    "quenched_fraction",
    "rank_forms",
    "read_groups",
    "recommended_estimator",
    "stellar_halo_relations",
    "true_hosts",
    "van_kempen",
    "virial_coefficient",
]
