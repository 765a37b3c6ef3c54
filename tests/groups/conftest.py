import numpy as np
import pytest
from astropy.table import Table, vstack

import halolib as hl
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.halos import convert_mass


@pytest.fixture(scope="session")
def eco_galaxies(public_data):
    """Each box of the ECO mocks at h = 0.7, in the ECO team's own friends-of-friends groups."""
    mocks = Table.read(public_data / "eco" / "eco_mocks.parquet")
    mocks["groupid"] += 1
    mocks["log_m200m_true"] = mocks["loghalom"].astype(float) - np.log10(0.7)
    mocks["log_m200c_true"] = convert_mass(
        mocks["log_m200m_true"], mocks["cz"] / 3e5, DEFAULT_COSMOLOGY, "200m", "200c"
    )
    columns = {"group_id": "groupid", "halo_id": "haloid", "log_stellar_mass": "logmstar"}
    boxes = np.unique(mocks["box"]).tolist()
    return {box: hl.read_galaxies(mocks[mocks["box"] == box], columns) for box in boxes}


@pytest.fixture(scope="session")
def eco_groups(eco_galaxies):
    """Measures every box, after a `change` to its galaxies, and adds the box and the truth."""

    def measure(change=lambda galaxies: galaxies):
        tables = []
        for box, galaxies in eco_galaxies.items():
            galaxies = change(galaxies.copy())
            groups = hl.measure_groups(galaxies)
            groups.update(hl.groups.true_hosts(galaxies, groups))
            groups["box"] = box
            tables.append(groups)
        return vstack(tables)

    return measure


@pytest.fixture(scope="session")
def eco(eco_groups):
    """The true groups of the six ECO mocks."""

    def in_haloes(galaxies):
        galaxies["group_id"] = galaxies["halo_id"]
        return galaxies

    return eco_groups(in_haloes)


@pytest.fixture
def synthetic_groups():
    """Makes groups whose properties straddle the limits of the published corrections."""

    def make(n, seed=0):
        rng = np.random.default_rng(seed)
        return Table(
            {
                "n_members": 2 + rng.geometric(0.25, n),
                "z": rng.uniform(0.01, 0.1, n),
                "sigma_v": 10 ** rng.normal(2.25, 0.3, n),
                "r_max": 10 ** rng.normal(-0.55, 0.35, n),
                "log_top3_stellar_mass": rng.uniform(9, 12, n),
            }
        )

    return make
