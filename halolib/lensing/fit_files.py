"""A fit's model, halo, cuts and priors as plain text and numbers, and back again."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import astropy.units as u
import numpy as np

from halolib.catalogues.footprint import Footprint
from halolib.errors import InputError
from halolib.lensing.custom_halo import CustomHalo
from halolib.lensing.cuts import Cuts
from halolib.lensing.models import Binned, BrokenPowerLaw, PowerLaw
from halolib.lensing.nfw import NFW

FORMAT = "halolib fit"
VERSION = 1

_CLASSES = {
    kind.__name__: kind
    for kind in (Binned, BrokenPowerLaw, CustomHalo, Cuts, Footprint, NFW, PowerLaw)
}


def described(item: Any) -> Any:
    """`item` as lists, text, numbers and dicts that name their ``kind``.

    A mapping becomes a list of pairs, since a header does not keep the order of its keys.
    """
    if isinstance(item, Mapping):
        return {"kind": "dict", "items": [[key, described(value)] for key, value in item.items()]}
    if isinstance(item, u.Quantity):
        return {"kind": "Quantity", "value": item.value.tolist(), "unit": str(item.unit)}
    if isinstance(item, np.ndarray | np.generic):
        return item.tolist()
    if isinstance(item, list | tuple | range):
        return [described(part) for part in item]
    if item is None or isinstance(item, str | int | float):
        return item
    if type(item) in _CLASSES.values():
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        return {"kind": type(item).__name__} | {k: described(v) for k, v in fields.items()}
    if hasattr(item, "dist") and type(item.dist).__module__.endswith("_continuous_distns"):
        parts = {"args": described(item.args), "keywords": described(item.kwds)}
        return {"kind": "prior", "name": item.dist.name} | parts
    raise InputError(f"A fit with a {type(item).__name__} of your own can be pickled, not saved.")


def rebuilt(stored: Any) -> Any:
    """The inverse of `described`. Lists come back as tuples."""
    if isinstance(stored, list):
        return tuple(map(rebuilt, stored))
    if not isinstance(stored, Mapping):
        return stored
    kind = stored["kind"]
    parts = {name: rebuilt(value) for name, value in stored.items() if name != "kind"}
    if kind == "dict":
        return dict(parts["items"])
    if kind == "Quantity":
        return u.Quantity(parts["value"], parts["unit"])
    if kind == "prior":
        from scipy import stats

        family = getattr(stats, parts["name"], None)
        if not isinstance(family, stats.rv_continuous):
            raise KeyError(parts["name"])
        return family(*parts["args"], **parts["keywords"])
    if kind == "PowerLaw":
        return PowerLaw(**parts["pivots"]).fixing(**parts["fixed"])
    return _CLASSES[kind](**parts)
