"""Lensing relations drawn and written as Han et al. (2015) present them, beside the paper's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Row, Table
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from halolib.arrays import Array
from halolib.catalogues.columns import floats, is_logarithm
from halolib.errors import InputError
from halolib.groups.accuracy import binned_percentiles
from halolib.groups.han import HanRelation
from halolib.lensing.fitting import Fit
from halolib.lensing.models import Binned, PowerLaw, predict_masses
from halolib.lensing.random_catalogues import Correction
from halolib.plots.style import COLOURS
from halolib.published.binned_masses import PUBLISHED_BINS, han_binned_masses
from halolib.published.units import to_paper


class _Proxy(NamedTuple):
    symbol: str
    unit: str


_PROXIES = {
    "z": _Proxy("z", ""),
    "luminosity": _Proxy("L", r"L$_\odot$"),
    "multiplicity_volume": _Proxy("V_N", "Mpc$^3$"),
    "log_central_stellar_mass": _Proxy(r"M_\ast", r"M$_\odot$"),
    "sigma_v_corrected": _Proxy(r"\sigma_v", "km/s"),
    "r50": _Proxy("R_{50}", "Mpc"),
    "log_mass_dynamical": _Proxy(r"M_\mathrm{dyn}", r"M$_\odot$"),
    "log_mass_luminosity": _Proxy(r"M_\mathrm{lum}", r"M$_\odot$"),
}


def symbols(proxies: Iterable[str]) -> str:
    """The symbols of some proxies.

    Parameters
    ----------
    proxies : iterable of str
        Columns of `measure_groups`.

    Returns
    -------
    str
        Maths between dollar signs.
    """
    return f"${', '.join(_PROXIES[name].symbol for name in proxies)}$"


def proxy_axis(ax: Axes, proxy: str) -> None:
    """Label and scale the x axis.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    proxy : str
        A column of `measure_groups`.
    """
    symbol, unit = _PROXIES[proxy]
    label = rf"$\log {symbol}$" if is_logarithm(proxy) else f"${symbol}$"
    ax.set_xlabel(f"{label} [{unit}]" if unit else label)
    ax.set_xscale("linear" if is_logarithm(proxy) or proxy == "z" else "log")


def in_papers_units(values: Mapping[str, float], relation: HanRelation) -> dict[str, float]:
    """A power law's parameters as Han's Table 1 has them.

    Parameters
    ----------
    values : dict
        Those of a fit.
    relation : HanRelation
        The row of the table.

    Returns
    -------
    dict
        By their symbols, with M_p in Msun/h. The G3C masses have a ratio A in place of M_p, and
        their slope is 1 + α.
    """
    level = values["log_mass"]
    slopes = {name: value for name, value in values.items() if name != "log_mass"}
    proxy, pivot = next(iter(relation.pivots.items()))
    if proxy.startswith("log_mass_"):
        return {r"$\log A$": level - pivot} | ({r"$\alpha$": slopes[proxy] - 1} if slopes else {})
    named = {rf"$\alpha_{{{_PROXIES[name].symbol}}}$": slope for name, slope in slopes.items()}
    return {r"$\log M_p$": float(to_paper(level, "log_mass", relation.cosmology))} | named


def corrected_results(
    values: Mapping[str, float], result: Correction | HanRelation, relation: HanRelation
) -> dict[str, str]:
    """A power law's parameters as Han's Table 1 prints them, x̂ + Δ ± σ.

    Parameters
    ----------
    values : dict
        Those of a fit.
    result : Correction or HanRelation
        What gives the bias Δ and the error σ.
    relation : HanRelation
        The row of the table.

    Returns
    -------
    dict
        Text for each symbol of `in_papers_units`.
    """
    printed = {}
    for name, (symbol, value) in zip(
        values, in_papers_units(values, relation).items(), strict=True
    ):
        bias, error = result.bias[name], result.errors[name]
        text = f"{value:.2f} {'-' if bias < 0 else '+'} {abs(bias):.2f} ± {error:.2f}"
        printed[symbol] = text.replace("-", "−") if np.isfinite(error) else "not constrained"
    return printed


def binned_points(fit: Fit, lenses: Table) -> Table:
    """The points of a `Binned` fit, with an upper limit for each bin that is not detected.

    Parameters
    ----------
    fit : Fit
        Of a `Binned` model.
    lenses : astropy.table.Table
        Those that were fitted.

    Returns
    -------
    astropy.table.Table
        A row for each ``bin`` that holds a lens: its edges ``low`` and ``high``, its number of
        ``lenses``, their mean proxy ``x`` (the logarithm of the mean, if the proxy is a logarithm),
        and the best ``value`` with its ``error``. A bin is ``detected`` at 2σ or more. If it
        is not, ``limit`` is its 95% upper limit, or NaN where the shapes set none.
    """
    model = fit.model
    if not isinstance(model, Binned):
        raise InputError(f"Points come from the fit of a Binned model, not of {model!r}.")
    proxy, members = floats(lenses, model.proxy), model.members(lenses)
    edges, errors = np.asarray(model.edges, float), fit.errors
    rows = []
    for k, inside in enumerate(members.T):
        if (name := f"bin_{k}") not in errors:
            continue
        x = proxy[inside]
        upper = fit.upper_limits.get(name, np.nan)
        detected = name not in fit.upper_limits and bool(np.isfinite(errors[name]))
        rows.append(
            {
                "bin": k,
                "low": edges[k],
                "high": edges[k + 1],
                "lenses": len(x),
                "x": np.log10(np.mean(10**x)) if is_logarithm(model.proxy) else x.mean(),
                "value": fit.values[name],
                "error": errors[name],
                "detected": detected,
                "limit": upper if np.isfinite(upper) else np.nan,
            }
        )
    return Table(rows)


def point_text(point: Row) -> str | None:
    """A row of `binned_points` for a table.

    Parameters
    ----------
    point : astropy.table.Row

    Returns
    -------
    str or None
        "13.20 ± 0.10", or "< 12.90" for a limit, or None if there is neither.
    """
    if point["detected"]:
        return f"{point['value']:.2f} ± {point['error']:.2f}".replace("-", "−")
    return f"< {point['limit']:.2f}".replace("-", "−") if np.isfinite(point["limit"]) else None


def draw_points(
    ax: Axes, points: Table, label: str = "binned fit", colour: str = COLOURS[6]
) -> None:
    """Draw `binned_points`: error bars for detections, and triangles for upper limits.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    points : astropy.table.Table
        From `binned_points`.
    label, colour : str
        Of the points.
    """
    seen, unseen = points[points["detected"]], points[np.isfinite(points["limit"])]
    style: dict[str, Any] = {"color": colour, "lw": 1, "zorder": 5}
    if len(seen):
        widths = [seen["x"] - seen["low"], seen["high"] - seen["x"]]
        ax.errorbar(
            seen["x"], seen["value"], seen["error"], widths, "o", ms=4, label=label, **style
        )
    if len(unseen):
        ax.plot(unseen["x"], unseen["limit"], "v", ms=6, label="95% upper limit", **style)


def draw_published(ax: Axes, x: Array, y: Array, error: Any, label: str = "Han et al.") -> None:
    """Draw a paper's points as open squares.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    x, y, error : array_like
        In our units.
    label : str
        Whose they are.
    """
    ax.errorbar(x, y, error, fmt="s", color=COLOURS[1], mfc="w", ms=4, lw=0.7, label=label)


def relation_panel(
    ax: Axes,
    points: Table,
    fit: Fit,
    correction: Correction | None,
    mocks: Sequence[Table],
    paper: HanRelation | None,
    *,
    ratio: bool = False,
) -> None:
    """Draw a panel of Han's Fig. 3, 4 or 10.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    points : astropy.table.Table
        From `binned_points`.
    fit : Fit
        A power law in the same proxy.
    correction : Correction or None
        Its calibration.
    mocks : sequence of astropy.table.Table
        Groups with ``log_m200m_true``.
    paper : HanRelation or None
        The published relation, which is drawn with the published points.
    ratio : bool
        Whether the points are of the mass over the proxy. Everything else then is too.
    """
    assert isinstance(fit.model, PowerLaw)
    (proxy,) = fit.model.pivots
    proxy_axis(ax, proxy)
    spaced = np.geomspace if ax.get_xscale() == "log" else np.linspace
    grid = spaced(points["low"][0], points["high"][-1], 16)

    for i, mock in enumerate(mocks):
        x = floats(mock, proxy)
        truth = binned_percentiles(x, floats(mock, "log_m200m_true") - ratio * x, grid)
        ax.plot(truth["x"], truth["median"], color=COLOURS[2], lw=1, label="mock: true median")
        if i == 0:
            x, low, high = truth["x"], truth["low"], truth["high"]
            ax.fill_between(x, low, high, color=COLOURS[2], alpha=0.13, lw=0, label="mock: 16–84%")

    def line(values: Mapping[str, float]) -> Array:
        return predict_masses(fit.model, values, Table({proxy: grid})) - ratio * grid

    ax.plot(grid, line(fit.values), color=COLOURS[0], label="power law")
    if correction:
        corrected = line(correction.corrected)
        ax.plot(grid, corrected, "--", color=COLOURS[0], lw=1.3, label="power law, corrected")
    if paper:
        theirs = line(paper.values)
        ax.plot(grid, theirs, ":", color=COLOURS[1], lw=1.5, label="Han et al., power law")
    if paper and proxy in PUBLISHED_BINS:
        bins = han_binned_masses(proxy, paper.cosmology)
        draw_published(ax, bins["mean"], bins["log_m200m"] - ratio * bins["mean"], bins["error"])
    draw_points(ax, points)
    ax.set_xlim(grid[0], grid[-1])
    ax.xaxis.set_minor_locator(NullLocator())


def shared_legend(fig: Figure, columns: int = 4) -> None:
    """Put one legend above the panels, with each label once.

    Parameters
    ----------
    fig : matplotlib.figure.Figure
    columns : int
        Of the legend.
    """
    entries: dict[str, Artist] = {}
    for ax in fig.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    fig.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)


def verdict(holds: object, measured: bool) -> str:
    """The verdict on a paper's claim, for `finding`.

    Parameters
    ----------
    holds : bool
        Whether this run agrees with it.
    measured : bool
        Whether the run's data are observed.

    Returns
    -------
    str
    """
    if not holds:
        return "differs"
    return "confirmed on the sky" if measured else "reproduced in simulation"
