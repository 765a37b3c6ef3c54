"""Files in and tables out: readers, checks, streams, writers and the public data sets."""

from halolib.catalogues.columns import as_floats, floats, is_logarithm
from halolib.catalogues.cosmos import cosmos_lenses, cosmos_sources
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.gama import gama_galaxies, gama_groups
from halolib.catalogues.readers import read_galaxies, read_lenses
from halolib.catalogues.resolve import resolve_galaxies
from halolib.catalogues.sage import sage_galaxies
from halolib.catalogues.sgp import sgp_galaxies
from halolib.catalogues.sky import separation, unit_vectors
from halolib.catalogues.sources import read_sources, source_arrays
from halolib.catalogues.streams import stream_sources
from halolib.catalogues.writers import write_table

__all__ = [
    "Footprint",
    "as_floats",
    "cosmos_lenses",
    "cosmos_sources",
    "floats",
    "gama_galaxies",
    "gama_groups",
    "is_logarithm",
    "read_galaxies",
    "read_lenses",
    "read_sources",
    "resolve_galaxies",
    "sage_galaxies",
    "separation",
    "sgp_galaxies",
    "source_arrays",
    "stream_sources",
    "unit_vectors",
    "write_table",
]
