import numpy as np
import pytest
from astropy.table import Table

import halolib as hl
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.halos import convert_mass


@pytest.fixture(scope="session")
def eco(public_data):
    """The true groups of the six ECO mocks, with their box and their true M200c at h = 0.7."""
    mocks = Table.read(public_data / "eco" / "eco_mocks.parquet")
    mocks["group_id"] = mocks["box"].astype(np.int64) * 10**7 + mocks["haloid"]
    mocks.remove_columns(["groupid", "haloid"])
    galaxies = hl.read_galaxies(mocks, columns={"log_stellar_mass": "logmstar"})
    groups = hl.measure_groups(galaxies)
    centrals = galaxies[groups["central_row"]]
    groups["box"] = centrals["box"]
    groups["log_m200m_true"] = centrals["loghalom"].astype(float) - np.log10(0.7)
    groups["log_m200c_true"] = convert_mass(
        groups["log_m200m_true"], groups["z"], DEFAULT_COSMOLOGY, "200m", "200c"
    )
    return groups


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
