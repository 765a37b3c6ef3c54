"""The redshift distributions n(z) of sources, as users and surveys write them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from halolib.catalogues.cleaning import load_columns
from halolib.catalogues.columns import FIELDS, floats
from halolib.catalogues.files import load_table
from halolib.errors import InputError

#: Negative values of n are noise, and count as 0, while they make up less than this share of it.
_MOST_NEGATIVE = 0.01


def read_distributions(nz: Any, bins: tuple[float, ...] = ()) -> dict[str, dict[str, list[float]]]:
    """Each bin's redshifts and their probabilities, as plain lists that any header can hold.

    If there is a distribution for each of a survey's `bins`, they are matched in order.
    """
    if isinstance(nz, list | tuple):
        nz = dict(enumerate(nz))
    elif not isinstance(nz, Mapping) or "z" in nz:
        nz = _by_bin(_table(nz))
    try:
        tables = {int(label): table for label, table in nz.items()}
    except ValueError as error:
        raise InputError(f"The keys of `nz` must be bin numbers, not {list(nz)}.") from error
    if len(tables) == len(bins):
        tables = {
            int(ours): tables[label] for ours, label in zip(bins, sorted(tables), strict=True)
        }
    return {str(label): _probabilities(_table(table), label) for label, table in tables.items()}


def _table(source: Any) -> Table:
    if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).is_file():
        with path.open("rb") as stream:
            first_line = stream.readline(80)
        if re.match(rb"[#\s]*binstart\b", first_line):  # KiDS's text files give lower edges.
            edges, n = np.loadtxt(path, unpack=True)
            return Table({"z": edges + np.gradient(edges) / 2, "n": n})
        if first_line.startswith(b"SIMPLE  ="):
            with fits.open(path, memmap=False) as hdus:
                if "NZ_SOURCE" in hdus:  # among a survey's other results
                    return Table.read(hdus["NZ_SOURCE"])
    return load_table(source, ("z", "n", "Z_MID", "BIN1"))


def _by_bin(table: Table) -> dict[int, Any]:
    """A lone n(z), or the bins of a table with Z_MID (or z), BIN1, BIN2..."""
    bins = {int(name[3:]): name for name in table.colnames if re.fullmatch(r"(?i)bin\d+", name)}
    middles = [name for name in table.colnames if name.lower() in ("z_mid", "z")]
    if bins and middles:
        return {label: {"z": table[middles[0]], "n": table[name]} for label, name in bins.items()}
    return {0: table}


def _probabilities(table: Table, label: int) -> dict[str, list[float]]:
    table = load_columns(table, ("z", "n"), None)[0]
    if not {"z", "n"} <= set(table.colnames):
        raise InputError(
            f"The n(z) of bin {label} has the columns {table.colnames}. Name them z, for the "
            "middle of each step in redshift, and n."
        )
    table = table[np.argsort(floats(table, "z"))]
    z, n = floats(table, "z"), floats(table, "n")
    if np.ptp(z):
        n = n * np.gradient(z)
    positive, highest = np.maximum(n, 0), FIELDS["z"].high
    sound = 0 < positive.sum() < np.inf and n.sum() > (1 - _MOST_NEGATIVE) * positive.sum()
    if not (sound and np.all((z >= 0) & (z <= highest))):
        raise InputError(
            f"The n(z) of bin {label} must have z from 0 to {highest:g}, and n that is never "
            f"negative (beyond {_MOST_NEGATIVE:.0%} of its total) or missing, and not all 0."
        )
    return {"z": z.tolist(), "probability": (positive / positive.sum()).tolist()}
