"""What halolib's columns mean: their units, their other names and the values they can take."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.text import BLANKS, simplified
from halolib.errors import InputError

KM_S = u.km / u.s


@dataclass(frozen=True)
class Field:
    """A column that halolib knows. A value outside `low` to `high` counts as missing.

    A column with many such values, or with none as large as `reach`, is refused with the `hint`.
    The `suspects` are possible values, which count as missing if no other value is near them.
    """

    low: float = -1e300
    high: float = 1e300
    unit: u.UnitBase | None = None
    aliases: tuple[str, ...] = ()
    hint: str = ""
    reach: float = 0.0
    suspects: tuple[float, ...] = ()


_POSITIVE = 1e-30
_LOG_MASS = "It must be the base-10 logarithm of a mass in Msun: are these linear masses?"
_CALIBRATION = "It is taken as a shear calibration. If it is not, map it to None in `columns`."

FIELDS = {
    "group_id": Field(),
    "ra": Field(-360, 720, u.deg, ("RAJ2000", "ALPHA_J2000", "ra_deg"), "It must be in degrees."),
    "dec": Field(
        -90,
        90,
        u.deg,
        ("DEJ2000", "DECJ2000", "DELTA_J2000", "dec_deg"),
        "It must be in degrees: are RA and Dec swapped?",
    ),
    "z": Field(-0.005, 15, None, ("redshift",), "If it is a velocity in km/s, map it to cz."),
    "cz": Field(
        -1500, 4.5e6, KM_S, (), "It must be in km/s. If it is a redshift, map it to z.", 15
    ),
    "mag": Field(_POSITIVE, 40, u.mag, ("Rpetro",), "It must be an apparent magnitude."),
    "log_stellar_mass": Field(3, 14, None, ("logmstar",), _LOG_MASS),
    "sfr": Field(
        0, 1e5, u.Msun / u.yr, (), "It must be in Msun/yr, not a logarithm.", 0, (999, 9999)
    ),
    "velocity_error": Field(
        0, 3e5, KM_S, ("SigErr",), "It must be in km/s: multiply by c.", 0.1, (999, 9999)
    ),
    "n_members": Field(0, 1e8, None, ("Nfof",), "It must be a count."),
    "r50": Field(0, 50, u.Mpc, (), "It must be in Mpc: is it in kpc or arcseconds?"),
    "log_mass_guess": Field(5, 19, hint=_LOG_MASS),
    "luminosity": Field(unit=u.Lsun),
    "e1": Field(-4, 4, hint="It must be a component of an ellipticity."),
    "e2": Field(-4, 4, hint="It must be a component of an ellipticity."),
    "sigma_e": Field(0, 20, hint="It must be the error of one component of the ellipticity."),
    "e_rms": Field(0, 0.99, hint="It must be the intrinsic scatter of one component."),
    "weight": Field(0, hint="Weights cannot be negative.", suspects=(99, 999, 9999)),
    "z_err": Field(0, 15, hint="It must be the error of a redshift."),
    "z_bin": Field(-1, 1e6, hint="It must be the number of a redshift bin."),
    "m": Field(-0.99, 1, hint=_CALIBRATION),
    "c1": Field(-0.3, 0.3, hint=_CALIBRATION),
    "c2": Field(-0.3, 0.3, hint=_CALIBRATION),
    **dict.fromkeys(("response", "r11", "r22", "r_selection"), Field(-90, 90, hint=_CALIBRATION)),
}

_PROJECT_UNITS = (u.deg, u.Mpc, u.Mpc**3, u.Msun, KM_S)
_SPELLINGS = {
    "j2000": "deg",
    "degrees": "deg",
    "radians": "rad",
    "hours": "h",
    "km/sec": "km/s",
    "kms": "km/s",
}


def find_column(table: Table, names: Iterable[str]) -> str | None:
    """The first of `names` in the table, if need be ignoring case, spaces and punctuation."""
    for name in names:
        if name in table.colnames:
            return name
        similar = [other for other in table.colnames if simplified(other) == simplified(name)]
        if len(similar) > 1:
            raise InputError(f"Any of {similar} could be {name!r}. Choose one with `columns`.")
        if similar:
            return similar[0]
    return None


def is_logarithm(name: str) -> bool:
    """Whether a column's name says that it holds a logarithm: log_lx, logM and LOG10_L do."""
    return name.lower().startswith("log")


def as_floats(values: ArrayLike) -> Array:
    """Any array as plain floats, with NaN for masked cells. For a column, see `floats`."""
    return np.asarray(np.ma.filled(np.ma.asarray(values).astype(float), np.nan))


def floats(table: Table, name: str, *, default: float | None = None, copy: bool = True) -> Array:
    """A column as float64 in the project's unit, with NaN where it is masked.

    A column without a unit is taken to be in the project's unit already. If the table has no
    such column, every row gets the `default`, where one is given.
    """
    if (found := find_column(table, [name])) is None:
        if default is not None:
            return np.full(len(table), default)
        raise InputError(f"There is no column {name!r}. The table has {table.colnames}.")
    name, column = found, table[found]
    if np.ndim(column) != 1:
        raise InputError(f"Column {name!r} must hold one number in each row.")
    values = np.asarray(column)
    if values.dtype.kind in "SUO":
        values = _parse(np.where(np.ma.getmaskarray(column), "", values.astype(str)), name)
    values = np.array(values, np.float64, copy=copy or None)
    if np.any(mask := getattr(column, "mask", False)):
        values = np.where(mask, np.nan, values)
    unit, target = _units(table, name)
    if unit is None or target is None or unit == target:
        return values
    try:
        return unit.to(target, values)
    except ValueError as error:
        raise InputError(
            f"Column {name!r} is in {str(unit)!r}, which cannot be converted to {target}. "
            "Convert it yourself (any factor of h too), and set or remove its unit."
        ) from error


def project_unit(table: Table, name: str) -> u.UnitBase | None:
    """The unit in which `floats` gives a column. Logarithms carry none."""
    target = _units(table, name)[1]
    return None if isinstance(target, u.DexUnit) else target


def _units(table: Table, name: str) -> tuple[u.UnitBase | None, u.UnitBase | None]:
    """A column's own unit, and the project's."""
    unit = getattr(table[name], "unit", None)
    if isinstance(unit, u.UnrecognizedUnit):
        spelling = unit.name.lower()
        unit = u.Unit(_SPELLINGS.get(spelling, spelling), parse_strict="silent")
    if unit is None or str(unit) in ("", "-", "--", "---"):
        return None, FIELDS.get(name, Field()).unit
    if name == "mag":
        return None, u.mag
    if name == "ra" and unit == u.hour:
        return u.hourangle, u.deg
    if is_logarithm(name):
        log_mass = isinstance(unit, u.DexUnit) and unit.physical_unit.is_equivalent(u.Msun)
        return unit, u.dex(u.Msun) if log_mass else None
    if name == "z" and unit.is_equivalent(KM_S):
        raise InputError(f"Column 'z' is in {unit}. {FIELDS['z'].hint}")
    if name in FIELDS:
        return unit, FIELDS[name].unit
    return unit, next((ours for ours in _PROJECT_UNITS if unit.is_equivalent(ours)), unit)


def _parse(text: np.ndarray, name: str) -> Array:
    """Numbers from a column of text. Blanks and commented-out cells are missing."""
    text = (
        np.strings.replace(np.strings.lower(np.strings.strip(text)), "−", "-")
        if text.size
        else text
    )
    blank = np.isin(text, BLANKS) | np.strings.startswith(text, "#")
    try:
        return np.where(blank, "nan", text).astype(float)
    except ValueError as error:
        value = re.sub(r".*: (np\.str_\()?('.*')\)?", r"\2", str(error))
        raise InputError(
            f"Column {name!r} holds {value}, which is not a plain number. Write decimal degrees, "
            "a point for decimals and no thousands separator, and leave a missing value empty."
        ) from error
