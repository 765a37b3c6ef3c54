"""The catalogues that the chapters run on, real or simulated, chosen by one name or a path."""

from halolib.samples.galaxies import Sample, galaxy_sample, mock_sample
from halolib.samples.lenses import (
    LensSample,
    lens_sample,
    mock_groups,
    mock_lens_sample,
    shapes_behind,
)

__all__ = [
    "LensSample",
    "Sample",
    "galaxy_sample",
    "lens_sample",
    "mock_groups",
    "mock_lens_sample",
    "mock_sample",
    "shapes_behind",
]
