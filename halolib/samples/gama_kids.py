"""GAMA's groups, and the KiDS-1000 profiles that were stacked about them."""

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array, Mask
from halolib.catalogues.columns import floats
from halolib.catalogues.gama import gama_groups
from halolib.catalogues.profiles import read_profiles
from halolib.cosmology import DEFAULT_COSMOLOGY, angular_diameter_distance, cosmology_of
from halolib.errors import InputError
from halolib.lensing.efficiency import mean_efficiency
from halolib.paths import cached
from halolib.published.tables import published_table
from halolib.published.units import from_paper

_BINNED_BY = {"luminosity": "LumB", "dynamical_mass": "MassA"}
MIN_MEMBERS, MIN_Z, _MIN_DZ = 5, 0.02, 0.1


def gama_kids_profiles(by: str = "luminosity") -> Table:
    """KiDS-1000's ΔΣ about GAMA's groups of five or more members (Tenev 2026; CC BY 4.0).

    Parameters
    ----------
    by : {"luminosity", "dynamical_mass"}
        How the groups were binned. Both sets hold the same groups, so they are not independent.

    Returns
    -------
    astropy.table.Table
        As from `read_profiles`: twelve physical rings from 0.05 to 3 Mpc in each bin.
    """
    table = published_table("kids1000_gama_profiles")
    return read_profiles(table[np.isin(table["bin"], kids_bins(by)["bin"])])


def gama_kids_lenses(by: str = "luminosity", cosmology: FLRW = DEFAULT_COSMOLOGY) -> Table:
    """The groups behind `gama_kids_profiles`, from GAMA's own table, which is fetched once.

    Parameters
    ----------
    by : {"luminosity", "dynamical_mass"}
        How they were binned.
    cosmology : astropy.cosmology.FLRW
        The one whose h the columns take.

    Returns
    -------
    astropy.table.Table
        GAMA's ``group_id``, the brightest galaxy's ``ra`` and ``dec``, ``z``, ``n_members``,
        ``bin``, the lensing ``weight``, ``luminosity`` (``LumB``), ``log_mass_dynamical``
        (``MassAfunc``) and ``log_mass_a`` (``MassA``, by which the mass bins were made).
    """
    bins, groups = kids_bins(by), _rich_groups()
    with np.errstate(divide="ignore"):
        logs = {name: np.log10(floats(groups, name)) for name in ("LumB", "MassA", "MassAfunc")}
    labels, inside = in_bins(bins, logs[_BINNED_BY[by]])

    lenses = Table(meta={"cosmology": cosmology})
    lenses["group_id"] = groups["GroupID"]
    lenses["ra"], lenses["dec"] = groups["BCGRA"] * u.deg, groups["BCGDec"] * u.deg
    lenses["z"], lenses["n_members"] = groups["Zfof"], groups["Nfof"]
    lenses["bin"] = labels
    lenses["weight"] = kids_weights(floats(groups, "Zfof"), cosmology_of(bins))
    lenses["luminosity"] = from_paper(groups["LumB"], "luminosity", cosmology) * u.Lsun
    for ours, theirs in {"log_mass_dynamical": "MassAfunc", "log_mass_a": "MassA"}.items():
        lenses[ours] = np.ma.masked_invalid(from_paper(logs[theirs], "log_mass", cosmology))
    return lenses[inside]


def kids_bins(by: str) -> Table:
    """The published bins, with their edges in GAMA's own units."""
    if by not in _BINNED_BY:
        raise InputError(f"The groups are binned by one of {list(_BINNED_BY)}, not {by!r}.")
    bins = published_table("kids1000_gama_bins")
    return bins[bins["column"] == _BINNED_BY[by]]


def in_bins(bins: Table, log_value: Array) -> tuple[NDArray, Mask]:
    """The label of each value's bin among the `kids_bins`, and whether it has one."""
    place = np.digitize(log_value, np.append(bins["log_min"], bins["log_max"][-1])) - 1
    return np.asarray(bins["bin"]).take(place, mode="clip"), (place >= 0) & (place < len(bins))


@cached
def _rich_groups() -> Table:
    groups = gama_groups()
    rich = (groups["Nfof"] >= MIN_MEMBERS) & (groups["Zfof"] >= MIN_Z)
    return groups[rich & (groups["field"] != "G02")]


def kids_weights(z: Array, cosmology: FLRW) -> Array:
    """Σ n_eff ⟨1/Σ_crit⟩²/(σ_e D_A)² over the source bins, for the share of each that is behind."""
    nz, weight = published_table("kids1000_nz"), np.zeros(len(z))
    edges = nz.meta["z_edges"]
    for i, (density, noise) in enumerate(zip(nz.meta["n_eff"], nz.meta["sigma_e"], strict=True)):
        counts = floats(nz, f"bin{i + 1}")
        efficiency, _ = mean_efficiency(z, floats(nz, "z"), counts / counts.sum(), cosmology)
        behind = np.clip((edges[i + 1] - z - _MIN_DZ) / (edges[i + 1] - edges[i]), 0, 1)
        weight += behind * density * (efficiency / noise) ** 2
    weight /= angular_diameter_distance(z, cosmology) ** 2
    return weight / weight.mean()
