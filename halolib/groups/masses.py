"""Halo masses for a table of groups, from the published estimators or from the user's own."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table
from numpy.typing import NDArray

from halolib.catalogues.columns import as_floats, floats
from halolib.catalogues.files import load_table
from halolib.cosmology import DEFAULT_COSMOLOGY, cosmology_of
from halolib.errors import HalolibWarning, InputError
from halolib.groups.calibration import load_calibration
from halolib.groups.estimators import (
    Estimator,
    estimator_inputs,
    published_intervals,
    van_kempen,
    with_bounds,
)
from halolib.groups.formulae import SIGMA_FLOOR, log_virial_mass
from halolib.groups.han import han_relations
from halolib.groups.schema import cosmology_metadata, metadata
from halolib.halos import convert_mass

#: Below this radius in Mpc the members overlap, and the correction of Eq. 9 runs away.
TINY_RADIUS = 0.01
#: No bound system has a larger dispersion in km/s, or a larger radius in Mpc.
MAX_SIGMA, MAX_RADIUS = 3500, 10
#: Han et al.'s groups reach this redshift.
HAN_Z_MAX = 0.5

Source = Estimator | str | Path


def estimate_masses(
    groups: Any, calibrations: Source | Iterable[Source] = (), *, cosmology: FLRW | None = None
) -> Table:
    """A copy of `groups`, from `measure_groups`, with halo masses in log Msun and `flags`.

    The columns are Van Kempen's `log_m200c_virial` (Eq. 3), `log_m200c_calibrated` (Eq. 6) and
    `log_m200c_top3` (Eq. 11), and Han's `log_m200m_luminosity` (Table 1, with its bias added).
    Each has 68% bounds ending in `_lo` and `_hi`, and is masked where its inputs are missing. All
    are for the cosmology in the table's `meta`. For a table without one, give the `cosmology`
    of its radii and stellar masses, unless that is the default.

    `calibrations` are the user's own, or the paths of saved ones. A virial or top-three one takes
    the place of the published one, and a combined one adds `log_m200c_combined`. One that was
    trained on M200m is converted to M200c. `flags` names what calls for care in each group.
    """
    own = _own(calibrations)
    estimators = {"calibrated": van_kempen("calibrated"), "top3": van_kempen("top3"), **own}
    groups = load_table(groups).copy()
    given, cosmology = cosmology, cosmology_of(groups, cosmology or DEFAULT_COSMOLOGY)
    if given is not None and not np.isclose(given.h, cosmology.h):
        raise InputError(
            f"These groups were measured at h = {cosmology.h:g}, not {given.h:g}. "
            "Give the cosmology to measure_groups instead."
        )
    groups.meta.update(cosmology_metadata(cosmology))
    x, unbound = estimator_inputs(groups, cosmology.h), _unbound(groups)
    n, z = x["n_members"], x["z"]
    flags = {
        "unbound": unbound,
        "sigma_floor": x["sigma_v"] <= SIGMA_FLOOR,
        "tiny_radius": np.abs(floats(groups, "r_max", default=np.nan)) < TINY_RADIUS,
        "missing_stellar_mass": (floats(groups, "n_stellar_masses", default=np.nan) < n)
        & (floats(groups, "n_stellar_masses", default=np.nan) > 0),
    }

    virial = log_virial_mass(x["sigma_v"], x["r_max"])
    parts = [with_bounds("log_m200c_virial", virial, published_intervals("virial")(n), "200c")]
    for name, estimator in estimators.items():
        predicted = estimator.predict(groups)
        log_mass = as_floats(predicted["log_mass"])
        half_width = as_floats(predicted["log_mass_hi"]) - log_mass
        log_mass = convert_mass(log_mass, z, cosmology, estimator.definition, "200c")
        parts.append(with_bounds(f"log_m200c_{name}", log_mass, half_width, "200c"))
        flags[f"{name}_extrapolated"] = np.asarray(predicted["extrapolated"])

    log_mass = np.full(len(groups), np.nan)
    if "luminosity" in groups.colnames:
        log_mass = han_relations(cosmology)["luminosity"].log_m200m(groups)
    half_width = published_intervals("luminosity")(n)
    parts.append(with_bounds("log_m200m_luminosity", log_mass, half_width, "200m"))
    outside = (n < 3) | (z > HAN_Z_MAX) | (metadata(groups).get("band", "r") != "r")
    flags["luminosity_extrapolated"] = outside & np.isfinite(log_mass)

    # An earlier call's combined masses would be left here without their flag.
    groups.remove_columns([c for c in groups.colnames if c.startswith("log_m200c_combined")])
    for part in parts:
        for name in part.colnames if unbound.any() else ():
            part[name] = MaskedColumn(part[name], mask=np.ma.getmaskarray(part[name]) | unbound)
        groups.update(part.columns)
    groups["flags"] = _as_text(flags)
    groups.meta["own_calibrations"] = " ".join(own) or "none"
    return groups


def _unbound(groups: Table) -> NDArray[np.bool_]:
    """The groups that are too hot or too wide to be one halo, of which a warning tells."""
    unbound = (floats(groups, "sigma_v", default=np.nan) > MAX_SIGMA) | (
        floats(groups, "r_max", default=np.nan) > MAX_RADIUS
    )
    if unbound.any():
        ids = groups["group_id"] if "group_id" in groups.colnames else np.arange(len(groups))
        first = ", ".join(map(str, ids[unbound][:5]))
        message = (
            f"Groups with a dispersion over {MAX_SIGMA:,} km/s or a radius over {MAX_RADIUS} Mpc "
            f"get no mass: {unbound.sum():,}, beginning with {first}. "
            "Look for a wrong redshift or position, or an id that unrelated galaxies share."
        )
        warnings.warn(message, HalolibWarning, stacklevel=3)
    return unbound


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


def _as_text(flags: dict[str, NDArray[np.bool_]]) -> NDArray[np.str_]:
    """The names of each group's flags, joined by spaces."""
    codes = sum(raised.astype(int) << bit for bit, raised in enumerate(flags.values()))
    found, index = np.unique(codes, return_inverse=True)
    texts = [" ".join(name for bit, name in enumerate(flags) if code >> bit & 1) for code in found]
    return np.array(texts, str)[index]
