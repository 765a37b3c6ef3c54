"""Files that earlier releases stored must still open, and give the same masses."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import halolib as hl

FOLDER = Path(__file__).parent / "released" / "0.1.0"
SUFFIXES = ["ecsv", "fits", "parquet"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_groups_and_calibrations_give_the_same_masses(suffix):
    calibrations = [hl.load_calibration(path) for path in sorted(FOLDER.glob("calibration_*"))]
    masses = hl.estimate_masses(FOLDER / f"groups.{suffix}", calibrations=calibrations)
    expected = Table.read(FOLDER / "expected_masses.csv")
    assert len(calibrations) == 3
    for name in expected.colnames:
        np.testing.assert_allclose(np.ma.filled(masses[name], -1), expected[name], rtol=1e-10)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_sources_open_with_no_other_argument(suffix):
    sources = hl.read_sources(FOLDER / f"sources.{suffix}")
    stored = Table.read(FOLDER / "sources.ecsv")
    for name in stored.colnames:
        np.testing.assert_array_equal(sources[name], stored[name])
    for name in ("kind", "x_axis"):
        assert sources.meta[name] == stored.meta[name]
