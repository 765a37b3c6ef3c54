"""Groups with known halo masses, checked and made ready for a calibration."""

import warnings
from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array, Mask
from halolib.catalogues.cleaning import require
from halolib.catalogues.columns import as_floats, floats, mass_definition
from halolib.catalogues.readers import read_galaxies
from halolib.cosmology import cosmology_of
from halolib.errors import HalolibWarning, InputError
from halolib.groups.accuracy import LEAST_GROUPS
from halolib.groups.estimators import INPUTS, Inputs, estimator_inputs
from halolib.groups.group_tables import read_groups
from halolib.groups.properties import member_rows
from halolib.halos import check_definition
from halolib.published.units import to_paper
from halolib.seeds import random_stream


@dataclass(frozen=True)
class TrainingSet:
    """The properties `x` and true log masses, both at `h`, of the `usable` rows of a table."""

    x: Inputs
    truth: Array
    h: float
    definition: str
    usable: Mask


def training_set(
    groups: Table,
    true_log_mass: ArrayLike | str,
    needed: tuple[str, ...],
    definition: str | None,
    *,
    inputs: tuple[str, ...] = INPUTS,
    h: float | None = None,
) -> TrainingSet:
    """The groups that have a true mass and the `needed` properties, at `h` or else their own.

    `true_log_mass` is a value for each group, or a column's name. Without a `definition` it is
    what the column's name says, or else M200c.
    """
    groups = read_groups(groups)
    cosmology = cosmology_of(groups)
    h = h or float(cosmology.h)
    x = estimator_inputs(groups, h, inputs)
    if isinstance(true_log_mass, str):
        if true_log_mass not in groups.colnames:
            raise InputError(f"The groups have no column {true_log_mass!r}: {groups.colnames}.")
        true_log_mass = groups[true_log_mass]
    stated = mass_definition(str(getattr(true_log_mass, "name", "")))
    definition = check_definition(definition or stated or "200c")
    truth = as_floats(true_log_mass)
    if truth.shape != (len(groups),):
        raise InputError(f"There are {len(groups)} groups but {truth.size} true masses.")
    usable = (truth > 8) & (truth < 17)
    if usable.sum() < np.isfinite(truth).sum() / 2:
        raise InputError(
            f"The true masses have a median of {np.nanmedian(truth):.3g}. They should be log Msun, "
            "between 8 and 17: take the logarithm, and undo any unit such as 1e10 Msun/h."
        )
    usable &= np.all([np.isfinite(x[name]) for name in needed], axis=0)
    wanted = " and ".join(["a true mass", *needed])
    if usable.sum() < LEAST_GROUPS:
        raise InputError(f"Only {usable.sum()} groups have {wanted}; {LEAST_GROUPS} are needed.")
    if usable.mean() < 0.9:
        message = f"Only {usable.sum():,} of {len(groups):,} groups have {wanted}, and are used."
        warnings.warn(message, HalolibWarning, stacklevel=3)
    x = {name: values[usable] for name, values in x.items()}
    return TrainingSet(x, to_paper(truth[usable], "log_mass", cosmology, h), h, definition, usable)


def true_hosts(galaxies: Table, groups: Table) -> Table:
    """The halo that holds each group's heaviest member, in a simulation.

    Parameters
    ----------
    galaxies : astropy.table.Table
        As they were given to `measure_groups`, with a `halo_id`. The heaviest member is that of
        most stellar mass, or else the brightest.
    groups : astropy.table.Table
        What `measure_groups` made of them.

    Returns
    -------
    astropy.table.Table
        For each group: `halo_id`; any `log_m200c_true` and `log_m200m_true` that the galaxies have;
        and `is_fragment`, true if another group holds more of that halo's galaxies (or as many,
        and a heavier one).
    """
    galaxies = read_galaxies(galaxies)
    require(galaxies, ["halo_id"], "galaxies")
    rows, members = member_rows(galaxies, 1)
    weight = floats(galaxies, "log_stellar_mass", default=np.nan)[rows]
    if np.isnan(weight).all():
        weight = -floats(galaxies, "mag", default=np.nan)[rows]
    heaviest = members.order(-weight)[members.starts]
    halo = np.unique(np.asarray(galaxies["halo_id"])[rows], return_inverse=True)[1]

    pair = halo * len(members.counts) + members.group
    _, piece, size = np.unique(pair, return_inverse=True, return_counts=True)
    ranked = np.lexsort((-weight, -size[piece], halo))
    main_group = members.group[ranked[np.unique(halo[ranked], return_index=True)[1]]]

    ids = np.asarray(galaxies["group_id"])[rows[members.starts]]
    group = np.searchsorted(ids, np.asarray(groups["group_id"]))
    names = [n for n in ("halo_id", "log_m200c_true", "log_m200m_true") if n in galaxies.colnames]
    hosts = Table({name: galaxies[name][rows[heaviest[group]]] for name in names})
    hosts["is_fragment"] = main_group[halo[heaviest[group]]] != group
    return hosts


def held_out(groups: Table, fraction: float = 0.3, seed: int = 0) -> Mask:
    """A random `fraction` of the groups, to test on. Those with one `halo_id` stay together.

    Parameters
    ----------
    groups : astropy.table.Table
    fraction : float
        Between 0 and 1.
    seed : int

    Returns
    -------
    numpy.ndarray of bool
        True for the groups to test on.
    """
    if not 0 < fraction < 1:
        raise InputError(f"The fraction held out must lie between 0 and 1, not {fraction}.")
    ids = np.asarray(groups["halo_id"]) if "halo_id" in groups.colnames else np.arange(len(groups))
    haloes, index = np.unique(ids, return_inverse=True)
    return (random_stream(seed, "held out").permutation(len(haloes)) < fraction * len(haloes))[
        index
    ]
