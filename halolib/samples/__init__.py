"""The catalogues that the chapters run on, real or simulated, chosen by one name or a path."""

from halolib.samples.galaxies import Sample, galaxy_sample, mock_sample
from halolib.samples.gama_kids import gama_kids_lenses, gama_kids_profiles
from halolib.samples.lenses import (
    LensSample,
    lens_sample,
    mock_lens_sample,
    shapes_behind,
)
from halolib.samples.mass_scale import lensing_over_virial
from halolib.samples.proxies import all_centrals, mock_groups, with_proxies

__all__ = [
    "LensSample",
    "Sample",
    "all_centrals",
    "galaxy_sample",
    "gama_kids_lenses",
    "gama_kids_profiles",
    "lens_sample",
    "lensing_over_virial",
    "mock_groups",
    "mock_lens_sample",
    "mock_sample",
    "shapes_behind",
    "with_proxies",
]
