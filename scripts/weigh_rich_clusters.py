"""Score the recommended mass on the clusters of mock fields: data/estimator_clusters.ecsv.

Afterwards run scripts/describe_estimators.py.
"""

import warnings

import numpy as np
from astropy.table import Table, vstack

import halolib as hl
from halolib.groups import accuracy, coverage
from halolib.paths import resource

#: Each field's area in deg², its corners, how many are drawn, and the clusters taken from each.
FIELDS = [(48, (150, 158, 0, 6), 40, 8), (470, (150, 182, 0, 15), 4, 80)]
CATALOGUES = {
    "everything": ["ra", "dec", "z", "mag", "log_stellar_mass"],
    "redshifts only": ["ra", "dec", "z"],
}
#: Members are sought about every halo above this log M200c.
LIGHTEST = 12.8
#: The column by which the clusters are chosen.
CHOICES = {"richest": "n_core", "heaviest": "true"}


def weighed(model: str, box: tuple[int, ...], seed: int, n_clusters: int) -> Table:
    """The masses of one field's clusters from each catalogue, beside the true ones."""
    cone = hl.mocks.light_cone(model, "gama-like", seed, footprint=hl.Footprint([box]))
    haloes = cone.haloes
    haloes = haloes[(haloes["log_m200c"] > LIGHTEST) & (haloes["z"] < cone.survey.z_max)]
    tables = []
    for catalogue, columns in CATALOGUES.items():
        galaxies, centres = cone.galaxies[columns], haloes["ra", "dec", "z"]
        members = hl.find_members(galaxies, centres, cosmology=cone.cosmology)
        survey = cone.survey if "mag" in columns else None
        masses = hl.estimate_masses(hl.measure_groups(members, cone.cosmology, survey=survey))
        masses["true"] = haloes["log_m200c"][masses["group_id"] - 1]
        for choice, column in CHOICES.items():
            chosen = masses[np.argsort(masses[column], kind="stable")[-n_clusters:]]
            chosen = chosen["true", "log_m200c", "log_m200c_lo", "log_m200c_hi"]
            chosen["catalogue"], chosen["choice"] = catalogue, choice
            tables.append(chosen)
    return vstack(tables, metadata_conflicts="silent")


def main() -> None:
    """Write a row for each mock, size of field, choice of clusters and catalogue."""
    warnings.simplefilter("ignore", hl.HalolibWarning)  # some light haloes have no members
    rows = []
    for model in hl.mocks.MODELS:
        for area, box, n_fields, n_clusters in FIELDS:
            fields = [weighed(model, box, seed, n_clusters) for seed in range(n_fields)]
            masses = vstack(fields, metadata_conflicts="silent")
            for part in masses.group_by(["choice", "catalogue"]).groups:
                score = accuracy(part["log_m200c"], part["true"])
                held = coverage(part["log_m200c_lo"], part["log_m200c_hi"], part["true"])
                row = {"universe": model, "area": area}
                row |= {name: part[name][0] for name in ("choice", "catalogue")}
                scores = {"bias": score["bias"], "rms": score["rms"], "coverage": held}
                rows.append(row | {name: round(value, 3) for name, value in scores.items()})
    description = "The recommended mass of the clusters of mock fields, after find_members."
    meta = {"source": "scripts/weigh_rich_clusters.py", "description": description}
    path = resource("data", "estimator_clusters.ecsv")
    Table(rows, meta=meta).write(path, format="ascii.ecsv", overwrite=True)


if __name__ == "__main__":
    main()
