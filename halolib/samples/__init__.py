"""The catalogues that the chapters run on, real or simulated, chosen by one name or a path."""

from halolib.samples.galaxies import Sample, galaxy_sample, mock_sample

__all__ = ["Sample", "galaxy_sample", "mock_sample"]
