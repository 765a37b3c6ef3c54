"""Binned mass functions."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes


def draw_binned(ax: Axes, binned: Table, shift: float = 0.0, **style: Any) -> None:
    """Draw the filled bins of `binned_mass_function`, moved sideways by `shift` to stay apart."""
    log_mass, phi, error = (
        np.asarray(binned[name][binned["count"] > 0]) for name in ("log_mass", "phi", "error")
    )
    style = {"fmt": "o", "ms": 4, "lw": 1, **style}
    ax.errorbar(log_mass + shift, phi, error, **style)
    ax.set_yscale("log")
