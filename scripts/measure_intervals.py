"""Measure the published estimators' 68% intervals, and write data/estimator_intervals.ecsv.

Run it again after changing the mocks. It needs SAGE, which is fetched or found in HALOLIB_DATA.
"""

import numpy as np
from astropy.table import Table

import halolib as hl
from halolib.catalogues.columns import floats
from halolib.groups.accuracy import measure_intervals
from halolib.paths import resource

#: Not a seed that the book or the tests use, so that the coverage they show is out of sample.
SEED = 1000


def masses(sample: hl.samples.Sample) -> Table:
    """Published masses and true ones for a sample's groups, pairs included."""
    return hl.estimate_masses(sample.groups(min_members=2))


def main() -> None:
    """Try each estimator on the kind of groups for which its paper made it."""
    names = list(hl.mocks.MODELS)
    true = [masses(hl.samples.galaxy_sample(name, seed=SEED)) for name in [*names, "sage"]]
    found = [masses(hl.samples.mock_sample(name, "gama1", SEED, found=True)) for name in names]
    rows = []
    for estimator in ("virial", "calibrated", "top3", "luminosity"):
        definition, tables = ("200m", found) if estimator == "luminosity" else ("200c", true)
        mass, truth = f"log_m{definition}_{estimator}", f"log_m{definition}_true"
        intervals = measure_intervals(
            [
                (
                    floats(t, "n_members", default=np.nan),
                    floats(t, mass, default=np.nan) - floats(t, truth, default=np.nan),
                )
                for t in tables
            ]
        )
        for n, half_width in zip(intervals.n_members, intervals.half_width, strict=True):
            rows.append((estimator, n, half_width))
    table = Table(rows=rows, names=("estimator", "n_members", "half_width"))
    table.meta = {
        "source": "Measured by scripts/measure_intervals.py on simulated data; not from the papers",
        "half_width": "In dex. Holds 68% of |estimate - truth|, from n_members to the next row's",
        "samples": f"True groups in SAGE and in {', '.join(names)} (i < 19.2, z < 0.1); for "
        "luminosity, friends-of-friends groups in those mocks (r < 19.4). Each counts equally",
        "mass_definition": "200m for luminosity, otherwise 200c",
        "seed": SEED,
    }
    table.write(resource("data", "estimator_intervals.ecsv"), overwrite=True)
    table.pprint_all()


if __name__ == "__main__":
    main()
