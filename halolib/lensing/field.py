"""The shear that a set of haloes puts on sources (Han's Eq. 13)."""

from dataclasses import dataclass

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array, Indices
from halolib.catalogues.columns import floats
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sources import SourceArrays, source_arrays
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.halos import halo_radius
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.pairs import Pairs, Sky, source_bands, take
from halolib.lensing.engine.parallel import ordered_map
from halolib.lensing.engine.projection import add_shear, reduce_field
from halolib.lensing.nfw import NFW, check_log_masses, nfw_table
from halolib.progress import progress_bar

#: How far a halo's shear is followed, in units of its radius.
REACH = 4.0
#: A source within this many Mpc of a halo is at its centre but for rounding, and is not sheared.
_CENTRE = 1e-8


def masses_for(lenses: Table, log_mass: ArrayLike) -> Array:
    """One log mass for each lens, from a single value or a column. NaN means no halo."""
    masses = check_log_masses(log_mass)
    if masses.shape not in [(), (len(lenses),)]:
        raise InputError(
            f"There are {masses.size} masses for {len(lenses)} usable lenses. Rows without a "
            "position or redshift are dropped, so take the masses from the table that was read."
        )
    return np.broadcast_to(masses, len(lenses))


@dataclass(frozen=True)
class Haloes:
    """Haloes at the unit vectors `centres`, with ln of their scale radii in radians."""

    centres: Array
    log_scale: Array
    amplitude: Array
    spline: Array

    @classmethod
    def of(
        cls,
        apertures: Apertures,
        scales: tuple[Array, Array],
        centres: Array,
        spline: Array | None = None,
    ) -> "Haloes":
        """Haloes from `NFW.scales`, at the redshifts of `apertures`."""
        log_scale = scales[0] - np.log(np.maximum(apertures.distance, 1e-9))
        spline = nfw_table().spline if spline is None else spline
        return cls(centres, np.nan_to_num(log_scale), np.nan_to_num(scales[1]), spline)

    def add_to(self, field: Array, pairs: Pairs, efficiency: tuple[Array, Array]) -> None:
        """Add the γ₁, γ₂ and κ of `pairs` to the `field`, which has a row for each source."""
        angle, cos, sin = pairs.geometry(self.centres)
        with np.errstate(divide="ignore"):
            np.log(angle, out=angle)
        for_shear, for_convergence = efficiency
        add_shear(
            self.spline,
            pairs.start,
            pairs.source,
            angle,
            cos,
            sin,
            for_shear,
            for_convergence,
            self.log_scale[pairs.lenses],
            self.amplitude[pairs.lenses],
            field,
        )


def chunk_field(apertures: Apertures, haloes: Haloes, sources: SourceArrays) -> Array:
    """A row of γ₁, γ₂ and κ for each source, from the haloes whose apertures hold it."""
    behind, field = Sky(sources, apertures), np.zeros((len(sources.ra), 3))
    for pairs in behind.pairs():
        haloes.add_to(field, pairs, pairs.efficiency())
    field[behind.index.order] = field.copy()
    return field


def shear_field(
    lenses: Table,
    log_mass: ArrayLike,
    sources: Table | SourceArrays,
    *,
    halo: NFW = NFW(),  # noqa: B008
    cosmology: FLRW | None = None,
    reduced_shear: bool = True,
    reach: float = REACH,
    saturation: float = 0.0,
) -> tuple[Array, Array, Array]:
    """The shear (g₁, g₂, with x east) and the convergence κ at each source.

    Every halo acts on all the sources behind it and within `reach` times its radius, whatever cuts
    a fit applies later. Shears add, and so do convergences, before g = γ/(1 − κ) is taken.

    Parameters
    ----------
    lenses, sources : astropy.table.Table
        As `read_lenses` and `read_sources` take them.
    log_mass : array_like
        log10(M/Msun), one for each lens or one for all. NaN means no halo.
    halo : NFW or CustomHalo
    cosmology : astropy.cosmology.FLRW, optional
        By default, the one in which the lenses were measured.
    reduced_shear : bool
        False gives the linear shear γ.
    reach : float
        In units of the halo's radius.
    saturation : float
        k in g/(1 + k g²), which is what a mean distortion measures.

    Returns
    -------
    g1, g2, kappa : numpy.ndarray
    """
    return field_of(
        read_lenses(lenses),
        log_mass,
        sources if isinstance(sources, SourceArrays) else source_arrays(sources),
        halo=halo,
        cosmology=cosmology,
        reduced_shear=reduced_shear,
        reach=reach,
        saturation=saturation,
    )


def field_of(
    lenses: Table,
    log_mass: ArrayLike,
    sources: SourceArrays,
    *,
    halo: NFW = NFW(),  # noqa: B008
    cosmology: FLRW | None = None,
    reduced_shear: bool = True,
    reach: float = REACH,
    saturation: float = 0.0,
) -> tuple[Array, Array, Array]:
    """`shear_field`, for lenses that need no check."""
    cosmology = cosmology or cosmology_of(lenses)
    log_mass, z = masses_for(lenses, log_mass), floats(lenses, "z")
    outer = np.nan_to_num(reach * halo_radius(log_mass, z, cosmology, halo.definition))
    apertures = Apertures.between(lenses, _CENTRE, outer, cosmology)
    log_scale, amplitude = halo.scales(log_mass, z, cosmology)

    def band_field(rows: Indices) -> Array:
        band = take(sources, rows)
        near = apertures.reaching(band.dec)
        reaching, scales = apertures.take(near), (log_scale[near], amplitude[near])
        haloes = Haloes.of(reaching, scales, reaching.vectors, halo.table.spline)
        return chunk_field(reaching, haloes, band)

    bands, field = source_bands(sources), np.empty((len(sources.ra), 3))
    parts = progress_bar("Lensing the sources", ordered_map(band_field, bands), len(bands))
    for part, rows in zip(parts, bands, strict=True):
        field[rows] = part
    if reduced_shear:
        reduce_field(field, saturation)
    return field[:, 0], field[:, 1], field[:, 2]
