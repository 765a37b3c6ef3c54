"""Groups with known halo masses, checked and made ready for a calibration."""

import warnings

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike, NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats
from halolib.cosmology import cosmology_of
from halolib.errors import HalolibWarning, InputError
from halolib.groups.accuracy import LEAST_GROUPS
from halolib.groups.estimators import Inputs, estimator_inputs
from halolib.halos import check_definition


def training_set(
    groups: Table, true_log_mass: ArrayLike | str, needed: tuple[str, ...], definition: str | None
) -> tuple[Inputs, Array, float, str]:
    """The properties, true log masses, h and mass definition of the groups that can be used.

    `true_log_mass` is a value for each group, or a column's name. Without a `definition` it is
    M200c, unless the column has "200m" in its name.
    """
    h = float(cosmology_of(groups).h)
    x = estimator_inputs(groups, h)
    if isinstance(true_log_mass, str):
        if true_log_mass not in groups.colnames:
            raise InputError(f"The groups have no column {true_log_mass!r}: {groups.colnames}.")
        true_log_mass = groups[true_log_mass]
    label = str(getattr(true_log_mass, "name", "")).lower()
    definition = check_definition(definition or ("200m" if "200m" in label else "200c"))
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
    return {name: values[usable] for name, values in x.items()}, truth[usable], h, definition


def held_out(groups: Table, fraction: float = 0.3, seed: int = 0) -> NDArray[np.bool_]:
    """A random `fraction` of the groups, to test on. Those with one `halo_id` stay together."""
    if not 0 < fraction < 1:
        raise InputError(f"The fraction held out must lie between 0 and 1, not {fraction}.")
    ids = np.asarray(groups["halo_id"]) if "halo_id" in groups.colnames else np.arange(len(groups))
    haloes, index = np.unique(ids, return_inverse=True)
    return (np.random.default_rng(seed).permutation(len(haloes)) < fraction * len(haloes))[index]
