"""One colour-blind-safe style for every figure. Importing this module applies it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogLocator
from numpy.typing import ArrayLike

#: Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky blue, black, grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#222222", "#8C8C8C")

_INK = "#2B2F36"

plt.style.use(
    {
        "axes.axisbelow": True,
        "axes.edgecolor": _INK,
        "axes.formatter.use_mathtext": True,
        "axes.labelcolor": _INK,
        "axes.linewidth": 0.8,
        "axes.prop_cycle": plt.cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10.5,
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
    """A figure and its axes, as from ``pyplot.subplots``, sized to suit the page."""
    width = {1: 6.4, 2: 8.4}.get(ncols, 9.6)
    row_height = {1: 4.0, 2: 3.5}.get(ncols, 3.1) * (1.0 if nrows == 1 else 0.8)
    defaults: dict[str, Any] = {"figsize": (width, nrows * row_height), "layout": "constrained"}
    return plt.subplots(nrows, ncols, **(defaults | subplots_kw))


def plain_log_ticks(fig: Figure) -> None:
    """Label log axes of everyday numbers as 0.1, 0.3, 1, 3. The default labels can collide."""
    for axis in (axis for ax in fig.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        if isinstance(axis.get_major_formatter(), LogFormatter) and low > 2e-3 and high < 1e4:
            steps = (1, 2, 5) if high / low < 20 else (1, 3) if high / low < 300 else (1,)
            axis.set(major_locator=LogLocator(subs=steps), major_formatter="{x:g}")
            axis.set_minor_formatter("")


def corner(
    samples: ArrayLike, labels: Sequence[str], truths: Sequence[float | None] | None = None
) -> Figure:
    """A corner plot of `samples` (one row a draw), with 68% and 95% contours."""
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
        contour_kwargs={"linewidths": 0.8},
        hist_kwargs={"linewidth": 1.5},
    )
    for axes in fig.axes:
        plt.setp(axes.lines, linewidth=1.0)
    return fig
