"""Turn a finished figure into files, laying it out only once.

Most of matplotlib's time goes on ticks, which it works out afresh for every pass over a figure, and
on typesetting their labels as maths.
"""

import base64
import functools
import io
import itertools
import os
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, LogFormatter, LogLocator, NullLocator, ScalarFormatter

DPI = 180
#: In a PDF, more points or cells than this are an image: as shapes they are slow to write and read.
_MAX_SHAPES = 2000

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

_numbers, _calls = itertools.count(1), itertools.count(1)


class _Pickler(cloudpickle.Pickler):
    """Sends a table's columns as plain arrays, so that the other process needs no astropy."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and type(value).__module__.startswith("astropy.table"):
            return np.asanyarray, (value.data,)
        return super().reducer_override(value)


def later(render: Callable[..., str], *arguments: Any) -> str:
    """The HTML that `render` returns, or a mark for it if ``halolib`` renders on another core."""
    folder = os.environ.get("HALOLIB_DRAWINGS")
    if not folder:
        return render(*arguments)
    number = next(_calls)
    with Path(folder, str(number)).open("wb") as file:
        _Pickler(file).dump(functools.partial(render, *arguments))
    return f"<drawing {number}>"


def next_pdf() -> Path | None:
    """The next ``figure_N.pdf``, if ``halolib`` is running the page."""
    folder = os.environ.get("HALOLIB_RESULTS")
    return None if folder is None else Path(folder, f"figure_{next(_numbers)}.pdf")


def axes_of(fig: Figure) -> list[Axis]:
    """Every x and y axis of a figure."""
    return [axis for ax in fig.axes for axis in (ax.xaxis, ax.yaxis)]


def _power_of_ten(value: float, _: object) -> str:
    return "10" + f"{round(np.log10(value))}".translate(_SUPERSCRIPTS)


def _label_ticks(axis: Axis) -> None:
    """Label ticks in plain text, and a log axis of everyday numbers as 0.1, 0.3, 1, 3."""
    formatter = axis.get_major_formatter()
    low, high = sorted(axis.get_view_interval())
    if isinstance(formatter, ScalarFormatter):
        formatter.set_locs(list(axis.get_majorticklocs()))
        formatter.set_useMathText(bool(formatter.get_offset()))  # ×10¹⁴, and not 1e14
    elif isinstance(formatter, LogFormatter) and low > 2e-3 and high < 1e4:
        steps = (1, 2, 5) if high / low < 20 else (1, 3) if high / low < 300 else (1,)
        axis.set(major_locator=LogLocator(subs=steps), major_formatter="{x:g}")
        axis.set_minor_formatter("")
    elif isinstance(formatter, LogFormatter) and axis.get_scale() == "log" and high > 100 * low:
        powers = np.log10(axis.get_majorticklocs())
        if np.allclose(powers, np.round(powers)):
            axis.set_major_formatter(_power_of_ten)


def _bare_minor_ticks(axis: Axis) -> list[float]:
    """Where the minor ticks in view are, if none of them has a label."""
    low, high = sorted(axis.get_view_interval())
    places = axis.get_minorticklocs()
    if any(axis.get_minor_formatter().format_ticks(list(places))):
        return []
    return [place for place in places if low <= place <= high]


def settle(fig: Figure) -> None:
    """Fix a figure's ticks and layout, so that saving it draws it just once."""
    FigureCanvasAgg(fig)  # a pickled figure has no canvas that can measure text
    for axis in axes_of(fig):
        _label_ticks(axis)
    layout = fig.get_layout_engine()
    if layout is None:
        return
    # Bare minor ticks take up no room, so the layout need not measure them.
    minor = {axis: places for axis in axes_of(fig) if (places := _bare_minor_ticks(axis))}
    for axis in minor:
        axis.set_minor_locator(NullLocator())
    layout.execute(fig)
    fig.set_layout_engine(None)
    for axis, places in minor.items():
        axis.set_minor_locator(FixedLocator(places))
        axis.set_minor_formatter("")


def _merge_minor_ticks(fig: Figure) -> None:
    """Draw each row of bare minor ticks as the markers of one line, and not as dozens of ticks."""
    minor = {axis: places for axis in axes_of(fig) if (places := _bare_minor_ticks(axis))}
    for axis, places in minor.items():
        tick = axis.get_minor_ticks(1)[0]
        if tick.gridline.get_visible() or not (axis.get_visible() and axis.axes.axison):
            continue
        axis.set_minor_locator(NullLocator())
        for mark in (tick.tick1line, tick.tick2line):
            x, y = np.ravel(mark.get_xydata())
            x, y = (places, y) if axis is axis.axes.xaxis else (x, places)
            row = Line2D(*np.broadcast_arrays(x, y))
            row.update_from(mark)
            axis.axes.add_artist(row).set_clip_on(False)


def png(fig: Figure, pdf: Path | None = None) -> bytes:
    """Settle a figure, write it to `pdf` if that is given, and return it as a PNG."""
    fig.set_dpi(DPI)  # text that the layout measures is then not typeset again
    box = None if fig.get_layout_engine() else "tight"
    settle(fig)
    _merge_minor_ticks(fig)
    file = io.BytesIO()
    fig.savefig(file, format="png", dpi=DPI, bbox_inches=box, metadata={"Software": None})
    keep_pdf(fig, pdf, box)
    return file.getvalue()


def image(fig: Figure, alt: str, pdf: Path | None) -> str:
    """`png` as an HTML image."""
    source = "data:image/png;base64," + base64.b64encode(png(fig, pdf)).decode()
    width = round(100 * fig.get_figwidth())
    # With a tabindex, a tap shows it at full size on a phone.
    return f'<img alt="{escape(alt)}" width="{width}" tabindex="0" src="{source}">'


def keep_pdf(fig: Figure, path: Path | None, box: str | None = None) -> None:
    """Write a settled figure as a PDF, if there is a `path`."""
    if path is None:
        return
    for ax in fig.axes:
        for line in ax.lines:
            if np.size(line.get_xdata()) > _MAX_SHAPES:
                line.set_rasterized(True)
        for shapes in ax.collections:
            cells, points = np.asarray(shapes.get_array()), np.asarray(shapes.get_offsets())
            if max(cells.size, len(points)) > _MAX_SHAPES:
                shapes.set_rasterized(True)
    path.parent.mkdir(parents=True, exist_ok=True)
    fig.savefig(path, dpi=DPI, bbox_inches=box, metadata={"CreationDate": None})
