"""What halolib's columns mean: their units, their other names and the values they can take."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.text import BLANKS, simplified
from halolib.catalogues.units import h_factor, understood, without_h
from halolib.errors import InputError, advice

KM_S = u.km / u.s


@dataclass(frozen=True)
class Field:
    """A column that halolib knows. A value outside `low` to `high` counts as missing.

    A column with many such values, or with none as large as `reach`, is refused with the `hint`.
    The `suspects` are possible values, missing if they repeat or no other value is near them.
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
_CALIBRATION = "It is taken as a shear calibration. If it is not, rename it."
_RA_NAMES = ("RAJ2000", "ALPHA_J2000", "ra_deg", "RA_ICRS", "RA2000")
_DEC_NAMES = ("DEJ2000", "DECJ2000", "DELTA_J2000", "dec_deg", "DEdeg", "DE_ICRS", "DE2000", "DE")

FIELDS = {
    "group_id": Field(aliases=("GrpID", "IDgr", "Group")),
    "ra": Field(-360, 720, u.deg, _RA_NAMES, "It must be in degrees."),
    "dec": Field(-90, 90, u.deg, _DEC_NAMES, "It must be in degrees: are RA and Dec swapped?"),
    "z": Field(-0.005, 15, None, ("redshift",), "If it is a velocity in km/s, map it to cz."),
    "cz": Field(
        -1500,
        4.5e6,
        KM_S,
        ("HRV", "Vhel", "Vhelio"),
        "It must be in km/s. If it is a redshift, map it to z.",
        reach=15,
    ),
    "mag": Field(_POSITIVE, 40, u.mag, ("Rpetro",), "It must be an apparent magnitude."),
    "log_stellar_mass": Field(3, 14, None, ("logmstar", "logMs"), _LOG_MASS),
    "sfr": Field(
        0, 1e5, u.Msun / u.yr, (), "It must be in Msun/yr, not a logarithm.", 0, (999, 9999)
    ),
    "velocity_error": Field(
        0, 3e5, KM_S, ("SigErr",), "It must be in km/s: multiply by c.", 0.1, (999, 9999)
    ),
    "n_members": Field(0, 1e8, None, ("Nfof",), "It must be a count."),
    "r50": Field(0, 50, u.Mpc, (), "It must be in Mpc: is it in kpc or arcseconds?"),
    "log_mass_guess": Field(5, 19, hint=_LOG_MASS),
    "luminosity": Field(unit=u.Lsun, hint="It must be in Lsun, not a logarithm.", reach=100),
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
_SEXAGESIMAL = (
    r"^(?P<sign>[-+]?)\s*(?P<whole>\d{1,3})(?P<mark>[hd°: ]) *(?P<minutes>[0-5]?\d(?:\.\d*)?)"
    r"[m':′ ]* ?(?P<seconds>(?:[0-5]?\d|60)(?:\.\d*)?)?(?:s|\"|″|'')?$"
)
_DEFINITIONS = {
    "200m": r"mean_?200|200_?(m|b|mean)(?![a-z])",
    "200c": r"crit_?200|200_?(c|crit)(?![a-z])",
    "500c": r"500",
    "vir": r"vir|tophat",
}


def file_names(table: Table) -> dict[str, str]:
    """The name that each column has in the user's own file, as `load_columns` noted it."""
    return getattr(table, "file_names", None) or {name: name for name in table.colnames}


def named(table: Table, name: str) -> str:
    """A column's name for a message: the user's own, and ours too if that differs."""
    theirs = file_names(table).get(name, name)
    return repr(name) if theirs == name else f"{theirs!r} (read as {name})"


def mass_definition(name: str) -> str | None:
    """The definition that a column's name states: "200c", "200m", "500c", "vir" or None."""
    stated = (key for key, pattern in _DEFINITIONS.items() if re.search(pattern, name.lower()))
    return next(stated, None)


def find_column(table: Table, names: Iterable[str]) -> str | None:
    """The first of `names` in the table, if need be ignoring case, spaces and punctuation."""
    for name in names:
        if name in table.colnames:
            return name
        similar = [other for other in table.colnames if simplified(other) == simplified(name)]
        if len(similar) > 1:
            choice = advice("columns", {name: similar[0]})
            raise InputError(f"Any of {similar} could be {name!r}. Choose one, as in {choice}.")
        if similar:
            return similar[0]
    return None


def is_logarithm(name: str) -> bool:
    """Whether a column's name says that it holds a logarithm.

    Parameters
    ----------
    name : str
        The column's name.

    Returns
    -------
    bool
        True for names such as log_lx, logM and LOG10_L.
    """
    return name.lower().startswith("log")


def as_floats(values: ArrayLike) -> Array:
    """Any array as plain floats, with NaN for masked cells. For a column, see `floats`.

    Parameters
    ----------
    values : array_like
        Numbers, masked or not. A unit is ignored.

    Returns
    -------
    numpy.ndarray
        The numbers as float64.
    """
    return np.asarray(np.ma.filled(np.ma.asarray(values).astype(float), np.nan))


def floats(table: Table, name: str, *, default: float | None = None, copy: bool = True) -> Array:
    """A column as float64 in the project's unit, with NaN where it is masked.

    Parameters
    ----------
    table : astropy.table.Table
        Any table.
    name : str
        The column. Letter case and punctuation do not matter.
    default : float, optional
        The value of every row if the table has no such column. Without it, that is an error.
    copy : bool
        If false, the result may share the table's memory.

    Returns
    -------
    numpy.ndarray
        In degrees, Mpc, km/s or solar units. A column with no unit is taken to be in those.

    Examples
    --------
    >>> floats(Table({"r50": [250, 400] * u.kpc}), "r50")
    array([0.25, 0.4 ])
    """
    if (found := find_column(table, [name])) is None:
        if default is not None:
            return np.full(len(table), default)
        raise InputError(f"There is no column {name!r}. The table has {table.colnames}.")
    name, column = found, table[found]
    if np.ndim(column) != 1:
        raise InputError(f"Column {named(table, name)} must hold one number in each row.")
    values = np.asarray(column)
    if values.dtype.kind in "SUO":
        text = np.where(np.ma.getmaskarray(column), "", values.astype(str))
        if name in ("ra", "dec") and (angles := _sexagesimal(table, name, text)) is not None:
            return angles
        values = _numbers(table, name, text)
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
            f"Column {named(table, name)} is in {str(column.unit)!r}, which cannot be converted "
            f"to {target}. Convert it yourself, and set or remove its unit."
        ) from error


def project_unit(table: Table, name: str) -> u.UnitBase | None:
    """The unit in which `floats` gives a column. Logarithms carry none."""
    target = _units(table, name)[1]
    return None if isinstance(target, u.DexUnit) else target


def _units(table: Table, name: str) -> tuple[u.UnitBase | None, u.UnitBase | None]:
    """A column's own unit, and the project's."""
    unit = understood(getattr(table[name], "unit", None))
    if unit is None:
        return None, FIELDS.get(name, Field()).unit
    if name == "mag":
        return None, u.mag
    if h_factor(unit) is not None:
        without_h(table[name], None, f"Column {named(table, name)}")  # It raises.
    if name == "ra" and unit == u.hour:
        return u.hourangle, u.deg
    if is_logarithm(name):
        if isinstance(unit, u.UnitBase) and unit.is_equivalent(u.Msun):
            unit = u.dex(unit)
        log_mass = isinstance(unit, u.DexUnit) and unit.physical_unit.is_equivalent(u.Msun)
        return unit, u.dex(u.Msun) if log_mass else None
    if name == "z" and unit.is_equivalent(KM_S):
        raise InputError(f"Column {named(table, name)} is in {unit}. {FIELDS['z'].hint}")
    if name in FIELDS:
        return unit, FIELDS[name].unit
    return unit, _nearest_project_unit(unit)


@functools.cache
def _nearest_project_unit(unit: u.UnitBase) -> u.UnitBase:
    return next((ours for ours in _PROJECT_UNITS if unit.is_equivalent(ours)), unit)


def _tidied(text: np.ndarray) -> np.ndarray:
    """Cells in lower case, and "nan" for those that are blank or commented out."""
    if not text.size:
        return text
    text = np.strings.replace(np.strings.lower(np.strings.strip(text)), "−", "-")
    return np.where(np.isin(text, BLANKS) | np.strings.startswith(text, "#"), "nan", text)


def _numbers(table: Table, name: str, text: np.ndarray) -> Array:
    """Numbers from a column of text."""
    values = np.empty(len(text))
    for row, cell in enumerate(_tidied(text).tolist()):
        try:
            values[row] = float(cell)
        except ValueError:
            raise InputError(
                f"Column {named(table, name)} holds {str(text[row])!r} in row {row + 1}, which is "
                "not a plain number. Write a point for decimals and no thousands separator. If it "
                f"means no value, read the table with {advice('missing', str(text[row]))}."
            ) from None
    return values


def _sexagesimal(table: Table, name: str, text: np.ndarray) -> Array | None:
    """Degrees from cells such as 13:27:57 or −00 22 28.8, or None if that is not their form."""
    import pyarrow.compute as pc

    cells = _tidied(text)
    parts = pc.extract_regex(cells.tolist() or [""], _SEXAGESIMAL)
    found = parts.is_valid().to_numpy(zero_copy_only=False)
    if not found.any():
        return None
    if (unread := np.flatnonzero(~found & (cells != "nan"))).size:
        raise InputError(
            f"Column {named(table, name)} is sexagesimal, but holds {str(text[unread[0]])!r} in "
            f"row {unread[0] + 1}. Write every angle alike, as in 13:27:57.1."
        )
    sign, whole, mark, minutes, seconds = (
        np.array(part.fill_null("").to_pylist()) for part in parts.flatten()
    )
    angle = np.zeros(len(text))
    for digits, share in ((whole, 1), (minutes, 60), (seconds, 3600)):
        angle += np.strings.add("0", digits).astype(float) / share
    in_degrees = np.isin(mark, ("d", "°")).any() or angle.max() > 24
    if name == "ra" and not in_degrees:
        angle *= 15
    return np.where(found, np.where(sign == "-", -angle, angle), np.nan)
