"""How the truth differs from the catalogues: the priors of Han's section 3.5."""

from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.table import Table

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.sources import SourceArrays
from halolib.errors import InputError


@dataclass(frozen=True)
class Systematics:
    """Three errors that the plain likelihood ignores. The defaults are the paper's.

    Parameters
    ----------
    photo_z : bool
        A source's true redshift is Gaussian about its ``z``, with width ``z_err`` (Eq. 26).
        Sources without ``z_err``, and those with an n(z), need nothing.
    centre_offset : float or Quantity
        A halo's true centre is Gaussian about the lens's position, with this width on each axis
        (Eq. 27), in units of the lens's ``r50``, or as a physical length.
    mass_scatter : float
        The true log mass is Gaussian about the relation, this many dex wide (Eq. 28).

    Examples
    --------
    >>> Systematics(centre_offset=20 * u.kpc, mass_scatter=0.2).photo_z
    True
    """

    photo_z: bool = True
    centre_offset: float | u.Quantity = 0.2
    mass_scatter: float = 0.5

    def __post_init__(self) -> None:
        if not (0 <= u.Quantity(self.centre_offset).value < np.inf and 0 <= self.mass_scatter <= 2):
            raise InputError("centre_offset cannot be negative, and mass_scatter is 0 to 2 dex.")

    def offset_scale(self, lenses: Table) -> Array:
        """The width of each lens's centre offset, in physical Mpc, for a table of `lenses`."""
        if isinstance(self.centre_offset, u.Quantity) or self.centre_offset == 0:
            return np.full(len(lenses), u.Quantity(self.centre_offset, u.Mpc).value)
        if "r50" not in lenses.colnames or np.isnan(r50 := floats(lenses, "r50")).all():
            raise InputError(
                "centre_offset is in units of r50, which the lenses lack. Give it as a length, "
                "such as 20 * u.kpc, or as 0."
            )
        r50 = np.where(np.isnan(r50), np.nanmedian(r50), r50)
        return self.centre_offset * r50 / (1 + floats(lenses, "z"))

    def halo_errors(self, width: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Draw how true haloes differ from their lenses.

        Parameters
        ----------
        width : array
            The width of each centre's offset, in any unit.
        rng : numpy.random.Generator

        Returns
        -------
        east, north, scatter : array
            The offsets in that unit, and the true minus the given log mass.
        """
        east, north, scatter = rng.standard_normal((3, *width.shape))
        return width * east, width * north, self.mass_scatter * scatter

    def blurs(self, sources: SourceArrays) -> bool:
        """Whether the true redshifts of these `sources` differ from their ``z``."""
        return self.photo_z and sources.z is not None and sources.z_err is not None


#: The catalogues are exactly right.
NO_SYSTEMATICS = Systematics(photo_z=False, centre_offset=0, mass_scatter=0)
