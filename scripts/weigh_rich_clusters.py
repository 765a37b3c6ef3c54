"""Score the recommended mass on the richest haloes of mock fields: data/estimator_clusters.ecsv.

Afterwards run scripts/describe_estimators.py.
"""

import numpy as np
from astropy.table import Table, vstack

import halolib as hl
from halolib.groups import accuracy, coverage
from halolib.paths import resource

#: Each field's area in deg², its corners, how many are drawn, and the haloes taken from each.
FIELDS = [(48, (150, 158, 0, 6), 10, 8), (470, (150, 182, 0, 15), 1, 80)]
CATALOGUES = {
    "everything": ["ra", "dec", "z", "mag", "log_stellar_mass"],
    "redshifts only": ["ra", "dec", "z"],
}


def weighed(model: str, box: tuple[int, ...], seed: int, n_haloes: int) -> Table:
    """The masses of one field's richest haloes from each catalogue, beside the true ones."""
    cone = hl.mocks.light_cone(model, "gama-like", seed, footprint=hl.Footprint([box]))
    haloes = cone.haloes[np.argsort(cone.haloes["n_members"], kind="stable")[-n_haloes:]]
    tables = []
    for catalogue, columns in CATALOGUES.items():
        members = hl.find_members(cone.galaxies[columns], haloes["ra", "dec", "z"])
        survey = cone.survey if "mag" in columns else None
        masses = hl.estimate_masses(hl.measure_groups(members, survey=survey))
        masses["true"] = haloes["log_m200c"][masses["group_id"] - 1]
        masses["catalogue"] = catalogue
        tables.append(masses["catalogue", "true", "log_m200c", "log_m200c_lo", "log_m200c_hi"])
    return vstack(tables, metadata_conflicts="silent")


def main() -> None:
    """Write a row for each mock, size of field and catalogue."""
    rows = []
    for model in hl.mocks.MODELS:
        for area, box, n_fields, n_haloes in FIELDS:
            fields = [weighed(model, box, seed, n_haloes) for seed in range(n_fields)]
            masses = vstack(fields, metadata_conflicts="silent")
            for catalogue in CATALOGUES:
                part = masses[masses["catalogue"] == catalogue]
                score = accuracy(part["log_m200c"], part["true"])
                held = coverage(part["log_m200c_lo"], part["log_m200c_hi"], part["true"])
                row = {"universe": model, "area": area, "catalogue": catalogue}
                scores = {"bias": score["bias"], "rms": score["rms"], "coverage": held}
                rows.append(row | {name: round(value, 3) for name, value in scores.items()})
    description = "The recommended mass of the richest haloes in mock fields, after find_members."
    meta = {"source": "scripts/weigh_rich_clusters.py", "description": description}
    path = resource("data", "estimator_clusters.ecsv")
    Table(rows, meta=meta).write(path, format="ascii.ecsv", overwrite=True)


if __name__ == "__main__":
    main()
