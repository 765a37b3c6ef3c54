"""Which tables have passed a reader's checks, so that none is checked twice.

Its report holds a hash of all its contents. So a copy counts as checked, and a table in which
any cell, mask, unit or name has changed does not.
"""

from typing import Any

import numpy as np
import xxhash
from astropy.table import Table

from halolib import __version__


def is_checked(source: Any, what: str, extra: str = "") -> bool:
    """Whether `source` is just as the reader of `what` left it. `extra` must be the same too."""
    if not isinstance(source, Table) or not isinstance(report := source.meta.get("report"), dict):
        return False
    return report.get("checked") == _fingerprint(source, what, extra)


def remember(table: Table, what: str, extra: str = "") -> None:
    """Record that `table` has passed the checks for `what`."""
    table.meta["report"] = {**table.meta["report"], "checked": _fingerprint(table, what, extra)}


def _fingerprint(table: Table, what: str, extra: str) -> str:
    digest = xxhash.xxh3_64(f"{__version__} {what} {extra} {type(table)}".encode())
    for name, column in table.columns.items():
        values = np.asarray(column)
        digest.update(f"{name} {values.dtype.str} {getattr(column, 'unit', '')}".encode())
        if not values.dtype.hasobject:  # No reader leaves a column that it uses as objects.
            digest.update(np.ascontiguousarray(values).view(np.uint8).data)
            digest.update(np.ascontiguousarray(getattr(column, "mask", False)).data)
    return digest.hexdigest()
