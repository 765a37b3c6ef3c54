"""Members of the lenses among their sources, counted as in Han's Appendix B.1."""

import functools
from dataclasses import replace

import astropy.units as u
import numpy as np
from astropy.table import Table

from halolib.arrays import Array
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sources import SourceArrays, source_arrays
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.pairs import Chunk, Sky, source_chunks, take
from halolib.lensing.engine.parallel import ordered_map
from halolib.lensing.noise import bootstrap_error
from halolib.seeds import random_stream


def _pair_counts(sources: SourceArrays, apertures: Apertures, radii: Array) -> Array:
    """The number of sources, indexed [lens, radial bin]."""

    def count(chunk: Chunk) -> Array:
        counts = np.zeros((len(apertures.z), len(radii) - 1))
        for pairs in Sky(chunk(), apertures).pairs():
            bins = np.digitize(pairs.geometry()[0] * pairs.repeat(apertures.distance), radii[1:-1])
            run = counts[pairs.lenses]
            first = np.repeat(np.arange(0, run.size, run.shape[1]), np.diff(pairs.start))
            run += np.bincount(first + bins, minlength=run.size).reshape(run.shape)
        return counts

    return functools.reduce(np.add, ordered_map(count, source_chunks(sources)))


def source_excess(
    lenses: Table,
    sources: Table,
    footprint: Footprint,
    edges: u.Quantity,
    min_dz: float = 0.3,
    *,
    oversample: int = 4,
    patches: int = 40,
    seed: int = 0,
) -> Table:
    """ξ = n/n_random − 1 for the sources that seem to lie `min_dz` behind the lenses (Han B.1).

    The sources are counted in rings, and again after being scattered over the footprint. That takes
    no account of masks; the ``excess`` of a `stack` does.

    Parameters
    ----------
    lenses, sources : astropy.table.Table
        From `read_lenses` and `read_sources`.
    footprint : Footprint
        The sky that the sources cover.
    edges : astropy.units.Quantity
        The rings' physical radii. Bare numbers are Mpc.
    min_dz : float
        The redshift cut of `Cuts`.
    oversample : int
        How many random places each source is copied to, with its redshift.
    patches : int
        How many patches of sky the bootstrap draws from.
    seed : int
        For the places and the bootstrap.

    Returns
    -------
    astropy.table.Table
        Each ring's middle ``r`` in Mpc, ``excess``, its ``error``, and ``n_pairs``. A ring with no
        random source is masked.
    """
    lenses, radii = read_lenses(lenses), np.array(u.Quantity(edges, u.Mpc).value, float, ndmin=1)
    if len(radii) < 2 or radii[0] <= 0 or not np.all(np.diff(radii) > 0):
        raise InputError("edges must be two or more rising, positive radii.")
    apertures = Apertures.between(lenses, radii[0], radii[-1], cosmology_of(lenses), min_dz)
    real = source_arrays(sources)
    rows = np.flatnonzero(footprint.contains(real.ra, real.dec))
    if not len(rows) or oversample < 1:
        raise InputError("The footprint must hold some sources, and oversample be at least 1.")
    if real.z is not None:  # the rest are behind no lens
        rows = rows[real.z[rows] >= min(apertures.z.min() + min_dz, real.z[rows].max())]
    ra, dec = footprint.sample(oversample * len(rows), random_stream(seed, "scattered sources"))
    scattered = replace(take(real, np.tile(rows, oversample)), ra=ra, dec=dec)
    counts = _pair_counts(take(real, rows), apertures, radii)
    expected = _pair_counts(scattered, apertures, radii) / oversample
    return Table(
        {
            "r": np.sqrt(radii[1:] * radii[:-1]) * u.Mpc,
            "excess": np.ma.divide(counts.sum(axis=0), expected.sum(axis=0)) - 1,
            "error": bootstrap_error(apertures.vectors, counts, expected, patches, seed),
            "n_pairs": counts.sum(axis=0).astype(int),
        },
        meta={"min_dz": min_dz},
    )
