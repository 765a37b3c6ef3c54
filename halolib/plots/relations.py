"""Lensing relations drawn and written as Han et al. (2015) present them, beside the paper's."""

from collections.abc import Mapping, Sequence

import numpy as np
from astropy.table import Table
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.cosmology import cosmology_of
from halolib.groups.accuracy import binned_percentiles
from halolib.groups.han import HanRelation
from halolib.lensing.fitting import Fit
from halolib.lensing.models import Binned, predict_masses
from halolib.lensing.random_catalogues import Correction
from halolib.plots.style import COLOURS
from halolib.published.binned_masses import PUBLISHED_BINS, han_binned_masses

#: Each proxy's symbol and unit.
PROXIES = {
    "z": ("z", ""),
    "luminosity": ("L", r"L$_\odot$"),
    "multiplicity_volume": ("V_N", "Mpc$^3$"),
    "log_central_stellar_mass": (r"M_\ast", r"M$_\odot$"),
    "sigma_v_corrected": (r"\sigma_v", "km/s"),
    "r50": ("R_{50}", "Mpc"),
    "log_mass_dynamical": (r"M_\mathrm{dyn}", r"M$_\odot$"),
    "log_mass_luminosity": (r"M_\mathrm{lum}", r"M$_\odot$"),
}


def symbols(proxies: Sequence[str]) -> str:
    """The proxies' symbols, as maths."""
    return f"${', '.join(PROXIES[name][0] for name in proxies)}$"


def proxy_axis(ax: Axes, proxy: str) -> None:
    """Label and scale the x axis for a column of the groups."""
    (symbol, unit), logarithm = PROXIES[proxy], proxy.startswith("log_")
    ax.set_xlabel((rf"$\log {symbol}$" if logarithm else f"${symbol}$") + f" [{unit}]" * bool(unit))
    ax.set_xscale("linear" if logarithm or proxy == "z" else "log")


def in_papers_units(values: Mapping[str, float], relation: HanRelation) -> dict[str, float]:
    """A power law's parameters by their symbols in Table 1, with M_p in Msun/h.

    The G3C masses have a ratio A in place of M_p, and their slope is 1 + α.
    """
    level, slopes = values["log_mass"], {k: v for k, v in values.items() if k != "log_mass"}
    proxy, pivot = next(iter(relation.pivots.items()))
    if proxy.startswith("log_mass_"):
        return {r"$\log A$": level - pivot} | ({r"$\alpha$": slopes[proxy] - 1} if slopes else {})
    named = {rf"$\alpha_{{{PROXIES[name][0]}}}$": slope for name, slope in slopes.items()}
    return {r"$\log M_p$": level + float(np.log10(relation.cosmology.h))} | named


def corrected_results(
    values: Mapping[str, float], result: Correction | HanRelation, relation: HanRelation
) -> dict[str, str]:
    """Each of the `values` in Table 1's units and form, x̂ + Δ ± σ, with Δ and σ from `result`."""
    parts = in_papers_units(values, relation).items(), result.bias.values(), result.errors.values()
    return {
        symbol: f"{value:.2f} {bias:+.2f} ± {error:.2f}".replace(" +", " + ")
        .replace(" -", " − ")
        .replace("-", "−")
        for (symbol, value), bias, error in zip(*parts, strict=True)
    }


def relation_panel(
    ax: Axes,
    lenses: Table,
    binned: Fit,
    fit: Fit,
    calibration: Correction | None,
    mocks: Sequence[Table],
    paper: HanRelation | None,
) -> None:
    """A panel of Han's Fig. 3, 4 or 10: a `binned` fit, a power law `fit` and the `mocks`' truth.

    Where the bins are of a ratio, so is everything else. Unconstrained bins are left out.
    """
    model = binned.model
    assert isinstance(model, Binned)
    proxy, edges, ratio = model.proxy, np.asarray(model.edges, float), model.per is not None
    proxy_axis(ax, proxy)
    spaced = np.geomspace if ax.get_xscale() == "log" else np.linspace
    grid = spaced(edges[0], edges[-1], 16)

    for i, mock in enumerate(mocks):
        x = floats(mock, proxy)
        truth = binned_percentiles(x, floats(mock, "log_m200m_true") - ratio * x, grid)
        ax.plot(truth["x"], truth["median"], color=COLOURS[2], lw=1, label="true median")
        if i == 0:
            band = truth["x"], truth["low"], truth["high"]
            ax.fill_between(*band, color=COLOURS[2], alpha=0.13, lw=0, label="true 16–84%")

    def line(values: Mapping[str, float]) -> Array:
        return predict_masses(fit.model, values, Table({proxy: grid})) - ratio * grid

    ax.plot(grid, line(fit.values), color=COLOURS[0], label="power law")
    if calibration:
        corrected = line(calibration.corrected)
        ax.plot(grid, corrected, "--", color=COLOURS[0], lw=1.3, label="power law, corrected")
    if paper:
        theirs = line(paper.values)
        ax.plot(grid, theirs, ":", color=COLOURS[1], lw=1.5, label="Han et al., power law")
    if proxy in PUBLISHED_BINS:
        bins = han_binned_masses(proxy, cosmology_of(lenses))
        points = bins["mean"], bins["log_m200m"] - ratio * bins["mean"], bins["error"]
        ax.errorbar(*points, fmt="s", color=COLOURS[1], mfc="w", ms=4, lw=0.7, label="Han et al.")

    x, members = floats(lenses, proxy), model.members(lenses)
    for name, error in binned.errors.items():
        if np.isfinite(error):
            i = int(name.removeprefix("bin_"))
            middle = np.median(x[members[:, i]])
            span = [[middle - edges[i]], [edges[i + 1] - middle]]
            point = middle, binned.values[name], error, span
            ax.errorbar(*point, "o", color=COLOURS[6], ms=4, lw=1, zorder=5, label="binned fit")
    ax.set_xlim(edges[0], edges[-1])


def shared_legend(fig: Figure, columns: int = 4) -> None:
    """One legend above the panels, with each label once."""
    entries: dict[str, Artist] = {}
    for ax in fig.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    fig.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
