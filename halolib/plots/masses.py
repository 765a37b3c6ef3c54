"""Drawings that compare estimated halo masses with true ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from halolib.catalogues.columns import as_floats
from halolib.groups.accuracy import accuracy, binned_percentiles
from halolib.plots.style import COLOURS, figure

Limits = tuple[float, float]


def density(ax: Axes, x: ArrayLike, y: ArrayLike, xlim: Limits, ylim: Limits) -> None:
    """Shade the number of points in each cell, on a logarithmic scale.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    x, y : array_like
        The points.
    xlim, ylim : tuple of float
        The range that the cells cover.
    """
    counts = np.histogram2d(as_floats(x), as_floats(y), 45, (xlim, ylim))[0]
    scale = LogNorm(0.4, 2 * max(counts.max(), 1))
    ax.imshow(counts.T, "Blues", scale, extent=(*xlim, *ylim), aspect="auto", interpolation="none")


def percentile_band(
    ax: Axes, x: ArrayLike, y: ArrayLike, edges: ArrayLike, colour: str, **line: Any
) -> None:
    """Draw the median of `y` in bins of `x`, inside its 16–84% range.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    x, y : array_like
        The points.
    edges : array_like
        Of the bins. Those with under 30 points are left out.
    colour : str
    **line
        Passed to ``ax.plot``.
    """
    bins = binned_percentiles(x, y, edges)
    ax.fill_between(bins["x"], bins["low"], bins["high"], color=colour, alpha=0.2, linewidth=0)
    ax.plot(bins["x"], bins["median"], color=colour, **line)


def note_accuracy(ax: Axes, estimate: ArrayLike, truth: ArrayLike) -> None:
    """Write the residuals' bias and scatter in the top left corner.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    estimate, truth : array_like
        Log masses.
    """
    score = accuracy(estimate, truth)
    summary = f"bias {round(score['bias'], 2) + 0:+.2f}\nscatter {score['scatter']:.2f}"
    ax.text(0.04, 0.97, summary.replace("-", "−"), transform=ax.transAxes, va="top", size=9)


def estimates_against_truth(
    panels: Mapping[str, tuple[ArrayLike, ArrayLike]], label: str, limits: Limits = (11, 15.2)
) -> Figure:
    """A column for each title's (estimate, truth): the truth above, and the residual below.

    Parameters
    ----------
    panels : dict
        Each title's estimated and true log masses, in log Msun.
    label : str
        Names the estimate, which runs along the bottom.
    limits : tuple of float
        The range of that axis.

    Returns
    -------
    matplotlib.figure.Figure
    """
    size = (1.2 + 2.7 * len(panels), 5.0)
    options = {"sharex": True, "sharey": "row", "squeeze": False, "height_ratios": (3, 2)}
    fig, axes = figure(2, len(panels), figsize=size, **options)
    for (top, bottom), (title, pair) in zip(axes.T, panels.items(), strict=True):
        estimate, truth = map(as_floats, pair)
        density(top, estimate, truth, limits, (10.8, 15.2))
        top.axline((13, 13), slope=1, color=COLOURS[6], linestyle="--", linewidth=1)
        top.set_title(title, parse_math=False)
        note_accuracy(top, estimate, truth)

        residual = estimate - truth
        density(bottom, estimate, residual, limits, (min(limits[0] - 12.3, -1.3), 1.3))
        bottom.axhline(0, color=COLOURS[6], linestyle="--", linewidth=1)
        bins = binned_percentiles(estimate, residual, np.arange(6, 17, 0.25))
        errors = bins["median"] - bins["low"], bins["high"] - bins["median"]
        bottom.errorbar(bins["x"], bins["median"], errors, fmt="o", color=COLOURS[1], ms=3, lw=1)
        bottom.set(xlim=limits, xlabel=label)
    axes[0, 0].set_ylabel(r"true $\log M_{200c}$ [M$_\odot$]")
    axes[1, 0].set_ylabel("estimate − truth [dex]")
    return fig
