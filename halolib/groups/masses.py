"""Halo masses for a table of groups: the recommended one, the papers', and the user's own."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.arrays import Mask
from halolib.catalogues.cleaning import ColumnMap
from halolib.catalogues.columns import floats
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.groups.calibration import load_calibration
from halolib.groups.estimators import (
    FORMULA_INPUTS,
    Estimate,
    Estimator,
    estimator_inputs,
    published_intervals,
    van_kempen,
)
from halolib.groups.flags import as_text, group_flags, not_one_halo
from halolib.groups.formulae import log_virial_mass
from halolib.groups.group_tables import read_groups
from halolib.groups.han import han_relations
from halolib.groups.recommended import NetworkEstimator, recommended_estimator
from halolib.groups.schema import masked, metadata
from halolib.halos import check_definition

#: Han et al.'s groups reach this redshift.
HAN_Z_MAX = 0.5
#: The columns without which each of the papers' masses cannot be had.
NEEDS = {
    "log_m200c_virial": FORMULA_INPUTS["calibrated"],
    "log_m200c_calibrated": FORMULA_INPUTS["calibrated"],
    "log_m200c_top3": FORMULA_INPUTS["top3"],
    "log_m200m_luminosity": ("luminosity",),
}
_MEASURED_MASSES = ("log_mass_dynamical", "log_mass_luminosity", "log_mass_guess")
#: What an earlier call may have added, and this one need not replace.
_OPTIONAL = re.compile(r"log_m(200c_combined|200m|500c|vir)(_lo|_hi)?")

Source = Estimator | str | Path


def estimate_masses(
    groups: Any,
    calibrations: Source | Iterable[Source] = (),
    *,
    cosmology: FLRW | None = None,
    columns: ColumnMap | None = None,
    table: str | int | None = None,
    missing: Any = (),
    membership: str = "found",
    definitions: str | Iterable[str] = (),
) -> Table:
    """A copy of `groups` with halo masses, their 68% bounds, and `flags`.

    Parameters
    ----------
    groups : path, Table or DataFrame
        From `measure_groups`, or any table of properties that `groups.read_groups` takes. A
        dispersion `sigma_v` alone is enough.
    calibrations : Estimator, path, or a list of them
        The user's own. A virial or top-three one takes the place of the published one. A combined
        one adds `log_m200c_combined` and, unless it is a version 1 file, makes `log_m200c` too.
    cosmology : astropy.cosmology.FLRW, optional
        That of the table's radii and stellar masses, if it does not say and it is not the default.
    columns : dict, optional
        Our names to those in the table.
    table, missing : optional
        As for `read_galaxies`.
    membership : str
        "found" for groups from a finder or a list of redshifts, which have interlopers and
        fragments; "true" for the members of a simulation's haloes. It sets the intervals, and
        `log_m200c`.
    definitions : str or list of str
        Any of "200m", "500c" and "vir", to add `log_m200m`, `log_m500c` or `log_mvir`: the
        recommended mass converted for an NFW halo.

    Returns
    -------
    astropy.table.Table
        `log_m200c` is the mass to quote, in log Msun: that of the halo that holds the group's
        heaviest member. `p_fragment` is the chance that another group holds more of that halo.
        The papers' masses are `log_m200c_virial`, `log_m200c_calibrated`, `log_m200c_top3` and
        `log_m200m_luminosity`. Each mass has bounds ending in `_lo` and `_hi`, and is masked where
        its inputs are missing; ``meta["lacking"]`` names the columns that no group has.

    Examples
    --------
    >>> masses = estimate_masses(Table({"sigma_v": [1000.0]}))
    >>> print(f"{masses['log_m200c'][0]:.0f}", masses.meta["lacking"]["log_m200c_virial"])
    15 r_max
    """
    own = _own(calibrations)
    groups = read_groups(groups, columns, table=table, missing=missing, cosmology=cosmology)
    groups.remove_columns([name for name in groups.colnames if _earlier(groups, name)])
    groups, cosmology = groups.copy(), cosmology_of(groups)
    z = np.fmax(floats(groups, "z", default=0), 0)  # it matters little to a conversion

    estimators = {name: van_kempen(name, membership) for name in FORMULA_INPUTS} | own
    estimates = {"virial": _plain_virial(groups, membership)}
    for name, estimator in estimators.items():
        estimate = estimator.estimate(groups)
        estimates[name] = estimate.converted(z, cosmology, estimator.definition, "200c")
    estimates["luminosity"] = _han_luminosity(groups, membership)
    if isinstance(own.get("combined"), NetworkEstimator):
        best = replace(estimates["combined"], extrapolated=None)
    else:
        best = recommended_estimator(membership).estimate(groups)

    mixed, unbound = not_one_halo(groups)
    best = _without(best, unbound)
    added = best.columns("log_m200c", "200c", ": the mass to quote")
    added["p_fragment"] = masked(
        np.where(unbound, np.nan, best.p_fragment),  # type: ignore[arg-type]
        description="Chance that another group holds more of this one's halo",
    )
    for definition in [definitions] if isinstance(definitions, str) else definitions:
        if check_definition(definition) != "200c":
            converted = best.converted(z, cosmology, "200c", definition)
            added |= converted.columns(f"log_m{definition}", definition)

    flags = {"unbound": unbound} | group_flags(groups, best.log_mass, cosmology)
    flags["interlopers"] = (flags["interlopers"] | mixed) & ~unbound
    flags["fragment"] = np.ma.filled(added["p_fragment"], 0) > 0.5
    lacking = _lacking(groups)
    for name, estimate in estimates.items():
        definition = "200m" if name == "luminosity" else "200c"
        column = f"log_m{definition}_{name}"
        note = f". Masked for lack of {lacking[column]}" if column in lacking else ""
        hidden = unbound if name == "combined" else mixed
        added |= _without(estimate, hidden).columns(column, definition, note)
    for name, estimate in ({"recommended": best} | estimates).items():
        if estimate.extrapolated is not None:
            flags[f"{name}_extrapolated"] = estimate.extrapolated
    for name in set(_MEASURED_MASSES) & set(groups.colnames) if mixed.any() else ():
        values = np.where(mixed, np.nan, floats(groups, name))
        added[name] = masked(values, description=groups[name].info.description)

    groups.update(added)
    groups["flags"] = as_text(flags)
    groups.meta.update(own_calibrations=" ".join(own) or "none", membership=membership)
    groups.meta["lacking"] = lacking
    return groups


def _earlier(groups: Table, name: str) -> bool:
    """Whether a column is one that an earlier call added: with its bounds, unlike a user's own."""
    found = _OPTIONAL.fullmatch(name)
    return bool(found and {f"log_m{found[1]}_lo", "flags"} <= set(groups.colnames))


def _plain_virial(groups: Table, membership: str) -> Estimate:
    x = estimator_inputs(groups, cosmology_of(groups).h)
    below, above = published_intervals("virial", membership).reach(x["n_members"])
    return Estimate(log_virial_mass(x["sigma_v"], x["r_max"]), below, above)


def _han_luminosity(groups: Table, membership: str) -> Estimate:
    n, z = (floats(groups, name, default=np.nan) for name in ("n_members", "z"))
    log_mass = np.full(len(groups), np.nan)
    if "luminosity" in groups.colnames:
        log_mass = han_relations(cosmology_of(groups))["luminosity"].log_m200m(groups)
    below, above = published_intervals("luminosity", membership).reach(n)
    outside = (n < 3) | (z > HAN_Z_MAX) | (metadata(groups).get("band", "r") != "r")
    return Estimate(log_mass, below, above, extrapolated=outside & np.isfinite(log_mass))


def _without(estimate: Estimate, hidden: Mask) -> Estimate:
    return replace(estimate, log_mass=np.where(hidden, np.nan, estimate.log_mass))


def _lacking(groups: Table) -> dict[str, str]:
    """For each of the papers' masses that no group can have, the columns that are wanting."""
    lacking = {}
    for mass, names in NEEDS.items():
        absent = [name for name in names if np.isnan(floats(groups, name, default=np.nan)).all()]
        if absent:
            lacking[mass] = " and ".join(absent)
    return lacking


def _own(calibrations: Source | Iterable[Source]) -> dict[str, Estimator]:
    """The user's calibrations, by the name of the estimator."""
    sources = [calibrations] if isinstance(calibrations, Source) else calibrations
    estimators = {}
    for source in sources:
        estimator = source if isinstance(source, Estimator) else load_calibration(source)
        if estimator.name in estimators:
            raise InputError(f"Two calibrations are for the {estimator.name} estimator: give one.")
        estimators[estimator.name] = estimator
    return estimators
