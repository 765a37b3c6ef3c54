"""One colour-blind-safe style for every figure. Importing this module applies it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

#: Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky blue, black, grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#222222", "#8C8C8C")

_INK = "#2B2F36"

plt.style.use(
    {
        "axes.axisbelow": True,
        "axes.edgecolor": _INK,
        "axes.labelcolor": _INK,
        "axes.linewidth": 0.8,
        "axes.prop_cycle": plt.cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10.5,
        "figure.constrained_layout.w_pad": 0.08,
        "figure.facecolor": "white",
        "font.size": 10.5,
        "grid.color": "#E3E6EA",
        "image.cmap": "viridis",
        "image.origin": "lower",
        "legend.fontsize": 9,
        "legend.frameon": False,
        "legend.title_fontsize": 9,
        "lines.linewidth": 1.8,
        "lines.markersize": 5,
        "text.color": _INK,
        "xtick.color": _INK,
        "xtick.labelsize": 9.5,
        "ytick.color": _INK,
        "ytick.labelsize": 9.5,
    }
)


def figure(nrows: int = 1, ncols: int = 1, **subplots_kw: Any) -> tuple[Figure, Any]:
    """A figure and its axes, as from ``pyplot.subplots``, sized to suit the page.

    Parameters
    ----------
    nrows, ncols : int
        The grid of panels.
    **subplots_kw
        Further arguments of ``pyplot.subplots``.

    Returns
    -------
    fig : matplotlib.figure.Figure
    ax : matplotlib.axes.Axes or array of them
    """
    width = {1: 6.4, 2: 8.4}.get(ncols, 9.6)
    row_height = {1: 4.0, 2: 3.5}.get(ncols, 3.1) * (1.0 if nrows == 1 else 0.8)
    defaults: dict[str, Any] = {"figsize": (width, nrows * row_height), "layout": "constrained"}
    return plt.subplots(nrows, ncols, **(defaults | subplots_kw))


def corner(
    samples: ArrayLike, labels: Sequence[str], truths: Sequence[float | None] | None = None
) -> Figure:
    """A corner plot of a chain, with 68% and 95% contours.

    Parameters
    ----------
    samples : array_like
        A row for each draw and a column for each parameter.
    labels : sequence of str
        The parameters' names.
    truths : sequence of float, optional
        Values to mark. None leaves a parameter unmarked.

    Returns
    -------
    matplotlib.figure.Figure
    """
    import corner as corner_package

    size = min(9.0, 1.4 + 1.8 * len(labels))
    fig = plt.figure(figsize=(size, size))
    corner_package.corner(
        samples,
        fig=fig,
        labels=list(labels),
        truths=truths,
        color=COLOURS[0],
        truth_color=COLOURS[1],
        levels=(0.68, 0.95),
        quantiles=(0.16, 0.5, 0.84),
        bins=25,
        smooth=1.0,
        fill_contours=True,
        plot_datapoints=False,
        max_n_ticks=3,
        labelpad=0.02 * len(labels),  # in panel widths, and more panels are narrower
        contour_kwargs={"linewidths": 0.8},
        hist_kwargs={"linewidth": 1.5},
    )
    for axes in fig.axes:
        plt.setp(axes.lines, linewidth=1.0)
    return fig
