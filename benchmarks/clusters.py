"""One cluster's members and mass, beside the caustic method of causticsnupy."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import numpy as np
from astropy.table import Table

import halolib as hl
from benchmarks.timing import Row, agree, best_time, row
from halolib.catalogues import gama_galaxies, gama_groups, separation, unit_vectors
from halolib.cosmology import (
    C_LIGHT,
    DEFAULT_COSMOLOGY,
    angular_diameter_distance,
    critical_density,
)

RADIUS, VELOCITY = 3.0, 5000.0  # Mpc and km/s: the field that both are given


def cluster_field() -> tuple[dict[str, np.ndarray], float]:
    """The galaxies around GAMA's richest group at z < 0.1, and its redshift."""
    groups, galaxies = gama_groups(), gama_galaxies()
    groups = groups[groups["Zfof"] < 0.1]
    richest = groups[groups["Nfof"].argmax()]
    z = float(richest["Zfof"])
    centre = unit_vectors(richest["IterCenRA"], richest["IterCenDec"])
    angle = separation(unit_vectors(galaxies["ra"], galaxies["dec"]), centre)
    near = angle * angular_diameter_distance(z, DEFAULT_COSMOLOGY) < RADIUS
    near &= C_LIGHT * np.abs(galaxies["z"] - z) < VELOCITY
    return {name: np.array(galaxies[name][near]) for name in ("ra", "dec", "z")}, z


def measure() -> Iterator[Row]:
    from causticsnupy.caustics import run_from_array

    field, z = cluster_field()

    def members_and_mass() -> tuple[Table, Table]:
        members = hl.find_members(field)
        return members, hl.estimate_masses(hl.measure_groups(members))

    def caustics():
        return run_from_array(
            field["ra"],
            field["dec"],
            C_LIGHT * field["z"],
            v_lower=C_LIGHT * z - VELOCITY,
            v_upper=C_LIGHT * z + VELOCITY,
            r_max=RADIUS,
            v_max=VELOCITY,
            H0=70,
            display_log=False,
        )

    ours, (members, masses) = best_time(members_and_mass, 1.0)
    old_name = mock.patch.object(np, "trapz", np.trapezoid, create=True)  # NumPy has renamed it
    with old_name, contextlib.redirect_stdout(None):
        theirs, found = best_time(caustics, once=1)

    sphere = 200 * critical_density(z, DEFAULT_COSMOLOGY) * 4 / 3 * np.pi * found.r_grid**3
    log_m200c = np.log10(found.M[np.flatnonzero(sphere < found.M)[-1]])
    shared = np.mean(found.member[~members["group_id"].mask])
    # The methods differ, and each has an error of 0.2 to 0.3 dex for one cluster.
    check = agree(masses["log_m200c"][0] - log_m200c, 0.6, "mass within {:.2f} dex")
    check += f"; {shared:.0%} of our members are its"
    work = f"members and mass of one cluster, {len(field['z'])} galaxies"
    yield row(work, "causticsnupy", ours, theirs, check)
