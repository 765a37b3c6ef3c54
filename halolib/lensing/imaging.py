"""The imaging surveys that can be simulated: their density, redshifts and noise."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.published import published_table

_HIGHEST_REDSHIFT = 6


@dataclass(frozen=True)
class Imaging:
    """A survey in round numbers, whose sources each have a photometric redshift.

    It has `density` sources per arcmin², with n(z) ∝ z^`power` exp(−(z/`z0`)^`steepness`) and
    redshift errors of `z_err` × (1 + z). `sigma_e` is the median measurement error of a shape.
    """

    density: float
    z0: float
    steepness: float
    z_err: float
    kind: str
    shape_noise: float
    sigma_e: float
    power: float = 2.0

    #: Sources with redshifts of their own need no distributions.
    nz = None

    def draw(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        """The redshifts and measurement errors of `n` sources."""
        gamma = rng.standard_gamma((self.power + 1) / self.steepness, n)
        z = np.minimum(self.z0 * gamma ** (1 / self.steepness), _HIGHEST_REDSHIFT)
        sigma_e = self.sigma_e * np.exp(0.35 * rng.standard_normal(n).clip(-3, 3))
        return {"z": z, "z_err": self.z_err * (1 + z), "sigma_e": sigma_e}


@dataclass(frozen=True)
class BinnedImaging:
    """A survey whose sources are in redshift bins, each with its published n(z), density and noise.

    `name` is that of the published table. Noise beyond `shape_noise` counts as measurement error.
    """

    name: str
    kind: str
    shape_noise: float

    @functools.cached_property
    def _table(self) -> Table:
        return published_table(self.name)

    @property
    def density(self) -> float:
        """The effective number of sources per arcmin², in all bins."""
        return sum(self._table.meta["n_eff"])

    @property
    def nz(self) -> dict[int, dict[str, Array]]:
        """Each bin's redshift distribution, as `read_sources` takes it."""
        z = floats(self._table, "z")
        numbers = range(1, len(self._table.meta["n_eff"]) + 1)
        return {number: {"z": z, "n": floats(self._table, f"bin{number}")} for number in numbers}

    def draw(self, n: int, rng: np.random.Generator) -> dict[str, Any]:
        """The bins and measurement errors of `n` sources.

        ``z`` stands for the photometric redshift that put a source in its bin. Lensing uses n(z).
        """
        meta = self._table.meta
        index = rng.choice(len(meta["n_eff"]), n, p=np.divide(meta["n_eff"], self.density))
        edges = np.array(meta["z_edges"])
        z = rng.uniform(edges[index], edges[index + 1])
        sigma_e = np.sqrt(np.square(meta["sigma_e"]) - self.shape_noise**2)
        return {"z": z, "z_bin": index + 1, "sigma_e": sigma_e[index]}


#: The simulated surveys. "sdss" has Han et al.'s 560,000 sources on GAMA's 180 deg², with the n(z)
#: of their public scripts (github.com/Kambrian/MLWL). "kids" has KiDS-1000's five bins.
IMAGING: dict[str, Imaging | BinnedImaging] = {
    "sdss": Imaging(
        density=560_000 / 180 / 3600,
        z0=0.1,
        steepness=1.0,
        power=3.0,
        z_err=0.11,
        kind="distortion",
        shape_noise=0.4,
        sigma_e=0.15,
    ),
    "kids": BinnedImaging("kids1000_nz", kind="shear", shape_noise=0.25),
    "lsst": Imaging(
        density=27.0,
        z0=0.11,
        steepness=0.68,
        z_err=0.05,
        kind="shear",
        shape_noise=0.24,
        sigma_e=0.1,
    ),
}
