"""Which lens–source pairs count: the six cuts of Han's section 4.1."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.arrays import Array, Indices
from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.sky import unit_vectors
from halolib.cosmology import angular_diameter_distance
from halolib.errors import HalolibWarning, InputError
from halolib.halos import halo_radius

#: However small the inner cut, no pair is closer than this fraction of the outer one.
MIN_RADIUS_RATIO = 1e-4


@dataclass(frozen=True)
class Apertures:
    """The annulus about each lens in which its sources lie.

    `inner` and `outer` are angles in radians, and a lens with `outer` ≤ `inner` has no sources.
    `distance` is the angular diameter distance in Mpc.
    """

    ra: Array
    dec: Array
    z: Array
    vectors: Array
    distance: Array
    inner: Array
    outer: Array
    min_dz: float
    footprint: Footprint | None
    cosmology: FLRW

    @classmethod
    def between(
        cls,
        lenses: Table,
        inner: Array | float,
        outer: Array | float,
        cosmology: FLRW,
        min_dz: float = 0.0,
        footprint: Footprint | None = None,
    ) -> "Apertures":
        """Annuli between two physical radii in Mpc."""
        ra, dec, z = (floats(lenses, name) for name in ("ra", "dec", "z"))
        distance = angular_diameter_distance(z, cosmology)
        # A lens at z = 0 bends no light. Past a radian, no lens is thin or its sky flat.
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = (np.where(z > 0, np.minimum(r / distance, 1), 0) for r in (inner, outer))
        return cls(
            ra, dec, z, unit_vectors(ra, dec), distance, low, high, min_dz, footprint, cosmology
        )

    def take(self, rows: Indices) -> "Apertures":
        """The apertures of some `rows`, which may repeat."""
        taken: dict[str, Any]
        taken = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **taken)

    def reaching(self, dec: Array) -> Indices:
        """The rows of the apertures that reach the band of declination that holds `dec`."""
        gap = np.abs(self.dec - self.dec.clip(dec.min(initial=90), dec.max(initial=-90)))
        return np.flatnonzero(np.radians(gap) <= self.outer)

    def followed_by(self, other: "Apertures") -> "Apertures":
        """These apertures, and then the `other` ones."""
        arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        joined: dict[str, Any]
        joined = {name: np.concatenate([vars(self)[name], vars(other)[name]]) for name in arrays}
        return replace(self, **joined)


@dataclass(frozen=True)
class Cuts:
    """The cuts on lens–source pairs. The defaults are the paper's; all radii are physical.

    Parameters
    ----------
    centre : float
        Keep r > `centre` × r50/(1 + z), since the centre may be wrong.
    obscuration : astropy.units.Quantity
        The least angle between a lens and a source.
    virial : float
        Keep r < `virial` × R200m of the lens's ``log_mass_guess``.
    min_dz : float
        Keep z_source > z_lens + `min_dz`. A redshift bin is judged by the mean of its n(z), except
        that the furthest bin is always kept, and that 0 keeps every bin.
    min_members : int
        The fewest members of a lens, where it has ``n_members``.
    footprint : Footprint, optional
        Keep a source only if it is nearer to the lens than to this edge: the closed-circle cut.
    radii : tuple of float, optional
        An inner and an outer radius in Mpc, in place of the first three cuts. See `annulus`.

    Examples
    --------
    >>> Cuts.annulus(100 * u.kpc, 2 * u.Mpc, min_dz=0.1).radii
    (0.1, 2.0)
    """

    centre: float = 0.3
    obscuration: u.Quantity = 10 * u.arcsec
    virial: float = 2.0
    min_dz: float = 0.3
    min_members: int = 3
    footprint: Footprint | None = None
    radii: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not u.Quantity(self.obscuration).unit.is_equivalent(u.rad):
            raise InputError("Give the obscuration cut as an angle, such as 10 * u.arcsec.")
        if not (self.centre >= 0 and self.obscuration.value >= 0 and self.min_dz >= 0):
            raise InputError("The centre, obscuration and redshift cuts cannot be negative.")
        if not self.virial > 0 or (self.radii and not 0 <= self.radii[0] < self.radii[1]):
            raise InputError("The outer cut must be positive and larger than the inner one.")

    @classmethod
    def annulus(cls, inner: u.Quantity, outer: u.Quantity, **others: Any) -> "Cuts":
        """The same physical radii for every lens, in place of the paper's three radial cuts.

        Parameters
        ----------
        inner, outer : astropy.units.Quantity
            The radii. Bare numbers are Mpc.
        **others
            Any other cut, such as `min_dz`.

        Returns
        -------
        Cuts
        """
        low, high = (float(u.Quantity(radius, u.Mpc).value) for radius in (inner, outer))
        return cls(radii=(low, high), **others)

    def apertures(self, lenses: Table, cosmology: FLRW) -> Apertures:
        """The annulus that these cuts leave about each lens.

        Parameters
        ----------
        lenses : astropy.table.Table
            From `read_lenses`.
        cosmology : astropy.cosmology.FLRW
            The cosmology that turns radii into angles.

        Returns
        -------
        Apertures
            With the angles ``inner`` and ``outer`` in radians, and ``distance`` in Mpc.
        """
        if self.radii:
            inner, outer = (np.full(len(lenses), radius) for radius in self.radii)
        else:
            inner, outer = self._paper_radii(lenses, cosmology)
        if "n_members" in lenses.colnames:
            outer = np.where(floats(lenses, "n_members") < self.min_members, 0, outer)
        inner = np.maximum(inner, MIN_RADIUS_RATIO * outer)
        return Apertures.between(lenses, inner, outer, cosmology, self.min_dz, self.footprint)

    def _paper_radii(self, lenses: Table, cosmology: FLRW) -> tuple[Array, Array]:
        for name in ["r50", "log_mass_guess"] if self.centre else ["log_mass_guess"]:
            if name not in lenses.colnames or np.isnan(floats(lenses, name)).all():
                raise InputError(
                    f"The paper's cuts need each lens's '{name}'. Add it (measure_groups does, "
                    "given a survey), or use cuts=Cuts.annulus(inner, outer)."
                )
        z = floats(lenses, "z")
        inner = self.obscuration.to_value(u.rad) * angular_diameter_distance(z, cosmology)
        if self.centre:
            inner = np.maximum(inner, self.centre * floats(lenses, "r50") / (1 + z))
        outer = self.virial * halo_radius(floats(lenses, "log_mass_guess"), z, cosmology, "200m")
        missing = np.isnan(inner + outer)
        if missing.any():
            message = f"{missing.sum()} lenses lack r50 or log_mass_guess, so they get no sources."
            warnings.warn(message, HalolibWarning, stacklevel=5)
        return np.where(missing, 0, inner), np.where(missing, 0, outer)
