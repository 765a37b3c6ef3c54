"""Units as catalogues spell them, with their factors of h."""

import functools
import re
from typing import Any

import astropy.units as u
from astropy.cosmology import FLRW
from astropy.cosmology.units import littleh

from halolib.errors import InputError

_H70 = u.def_unit("h70", littleh / 0.7)
_NO_UNIT = ("", "-", "--", "---", "none", "h:m:s", "d:m:s", "hms", "dms")
_SPELLINGS = {
    "j2000": "deg",
    "degrees": "deg",
    "radians": "rad",
    "hours": "h",
    "km/sec": "km/s",
    "kms": "km/s",
}
_SOLAR = re.compile(r"([ML])_?(?:sun|sol|odot|☉|⊙)", re.IGNORECASE)
_LOGARITHM = re.compile(r"(?:log|log10|dex)\s*[(\s]\s*(.*?)\)?|\[(.*)\]")


@functools.cache
def understood(unit: Any) -> Any:
    """An astropy unit for a column's own, or None if it has none.

    An h beside another unit is H0/100, which astropy takes for an hour: Mpc/h is not a speed.
    """
    if unit is None or str(unit).strip('" ').lower() in _NO_UNIT:
        return None
    if isinstance(unit, u.UnrecognizedUnit):
        unit = _respelled(unit.name)
    if isinstance(unit, u.DexUnit):
        return u.dex(_with_little_h(unit.physical_unit))
    return _with_little_h(unit)


def _respelled(name: str) -> Any:
    name = re.sub(r"[{}$\\]", "", name).strip().replace("h_70", "h70").replace("h_100", "h")
    name = _SOLAR.sub(lambda match: f"{match[1].upper()}sun", name)
    if logarithm := _LOGARITHM.fullmatch(name):
        name = f"dex({logarithm[1] or logarithm[2]})"
    name = re.sub(r"h70(-?\d)", r"h70^\1", name).replace("h70", "hseventy")
    with u.add_enabled_units([littleh]), u.add_enabled_aliases({"hseventy": _H70}):
        for spelling in (name, _SPELLINGS.get(name.lower(), name.lower())):
            unit = u.Unit(spelling, parse_strict="silent")
            if not isinstance(unit, u.UnrecognizedUnit):
                break
    return unit


def _with_little_h(unit: Any) -> Any:
    if not isinstance(unit, u.CompositeUnit) or len(unit.bases) < 2:
        return unit
    bases = [littleh if base is u.hour else base for base in unit.bases]
    return u.CompositeUnit(unit.scale, bases, unit.powers)


def h_factor(unit: Any) -> Any:
    """The part of an `understood` unit that is a power of h, or None if it has no such part."""
    linear = getattr(unit, "physical_unit", unit)
    if isinstance(linear, u.CompositeUnit):
        for base, power in zip(linear.bases, linear.powers, strict=True):
            if base in (littleh, _H70):
                return base**power
    return None


def without_h(values: Any, cosmology: FLRW | None, name: str = "The value") -> Any:
    """A Quantity or column, with any factor of h in its unit worked out for `cosmology`.

    1 Mpc/h becomes 1.43 Mpc at H0 = 70. Values with no such factor come back as they are.
    `name` says what they are, in the error that is raised if h is needed and not known.
    """
    unit = understood(getattr(values, "unit", None))
    if (factor := h_factor(unit)) is None:
        return values
    if cosmology is None:
        raise InputError(
            f"{name} is in {str(values.unit)!r}, which has a factor of h. Say which h to use, by "
            "giving read_galaxies or read_lenses a cosmology=, or halolib masses --H0."
        )
    power = factor.powers[0] if isinstance(factor, u.CompositeUnit) else 1
    scale = factor.to(littleh**power) * cosmology.h**power
    if isinstance(unit, u.DexUnit):
        return (values.value + u.Dex(scale * u.one).value) * u.dex(unit.physical_unit / factor)
    return values.value * scale * (unit / factor)
