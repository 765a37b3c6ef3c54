"""The eleven mass–observable relations of Han et al. (2015), Table 1."""

from dataclasses import dataclass

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.arrays import Array
from halolib.cosmology import DEFAULT_COSMOLOGY, cosmology_of
from halolib.errors import InputError
from halolib.groups.schema import property_at_h
from halolib.published.power_law import log_ratio, power_law
from halolib.published.tables import published_table
from halolib.published.units import from_paper


@dataclass(frozen=True)
class HanRelation:
    """log M200m = log_mass + Σ slope × log(x / pivot), in the units of `cosmology`.

    `values`, `bias` and `errors` are keyed by "log_mass" and by the column of each proxy x whose
    slope was fitted; `fixed` holds the slopes that were not. `correlations` is the matrix in that
    order. A column named ``log_*`` and its pivot are logarithms already, and `z` enters as 1 + z.
    `mass_scatter` is the scatter in dex that the paper assumed to find the bias.
    """

    name: str
    cosmology: FLRW
    pivots: dict[str, float]
    values: dict[str, float]
    bias: dict[str, float]
    errors: dict[str, float]
    fixed: dict[str, float]
    correlations: Array
    ts: float
    dilution: float
    significance: float
    diluted_significance: float
    mass_scatter: float

    def log_m200m(self, groups: Table, corrected: bool = True) -> Array:
        """The median log M200m of each group, NaN where a proxy is missing or zero.

        Parameters
        ----------
        groups : astropy.table.Table
            From `measure_groups`. Groups measured at another h get their mass at that h.
        corrected : bool
            Whether to add the bias of Eq. 29.

        Returns
        -------
        numpy.ndarray
            log10(M200m/Msun).
        """
        if missing := [name for name in self.pivots if name not in groups.colnames]:
            raise InputError(f"This relation needs {missing}, which measure_groups gives.")
        theirs, h = cosmology_of(groups, self.cosmology), self.cosmology.h
        slopes = self.fixed | {k: v + corrected * self.bias[k] for k, v in self.values.items()}
        log_mass = from_paper(np.full(len(groups), slopes["log_mass"]), "log_mass", theirs, h)
        ratios = {
            name: log_ratio(name, property_at_h(groups, name, h, theirs), pivot)
            for name, pivot in self.pivots.items()
        }
        return power_law(log_mass, slopes, ratios)

    def table(self) -> Table:
        """Each parameter as x̂ + Δ ± σ."""
        rows = [(k, v, self.bias[k], self.errors[k]) for k, v in self.values.items()]
        return Table(rows=rows, names=("parameter", "value", "bias", "error"))

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def han_relations(cosmology: FLRW = DEFAULT_COSMOLOGY) -> dict[str, HanRelation]:
    """The rows of Han's Table 1 by name, in the paper's order, converted from h = 1.

    The last three, printed as M = A (M_G3C/M₀)^α M_G3C, become power laws of slope 1 + α.

    Parameters
    ----------
    cosmology : astropy.cosmology.FLRW
        The one whose h the masses and pivots take.

    Returns
    -------
    dict of HanRelation

    Examples
    --------
    >>> print(f"{han_relations()['luminosity'].values['log_mass']:.2f}")
    13.63
    """
    table = published_table("han2015_table1")
    pivots = {
        name: float(from_paper(pivot, name, cosmology))
        for name, pivot in table.meta["pivots"].items()
    }

    relations = {}
    for row in table:
        proxies, values = row["proxies"].split(), np.array(row["values"])
        if proxies[0].startswith("log_mass_"):
            values += [pivots[proxies[0]], 1][: len(values)]
        else:
            values[0] = from_paper(values[0], "log_mass", cosmology)
        names = ["log_mass", *proxies][: len(values)]
        upper = np.zeros((len(names), len(names)))
        upper[np.triu_indices(len(names), 1)] = row["correlations"]
        relations[str(row["name"])] = HanRelation(
            name=str(row["name"]),
            cosmology=cosmology,
            pivots={name: pivots[name] for name in proxies},
            values=dict(zip(names, values.tolist(), strict=True)),
            bias=dict(zip(names, row["bias"].tolist(), strict=True)),
            errors=dict(zip(names, row["errors"].tolist(), strict=True)),
            fixed={name: 1.0 for name in proxies if name not in names},
            correlations=upper + upper.T + np.eye(len(names)),
            ts=float(row["ts"]),
            dilution=float(row["dilution"]),
            significance=float(row["significance"]),
            diluted_significance=float(row["diluted_significance"]),
            mass_scatter=float(row["mass_scatter"]),
        )
    return relations
