"""A slider that needs no running Python: SVG frames under a native range input.

The frames share one SVG. Each group of shapes is defined once and referred to wherever it recurs,
so axes, labels and curves that do not move cost no more for twenty frames than for one.
"""

import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable
from html import escape
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from halolib.errors import InputError
from halolib.plots.display import Provenance, display_captioned, inline
from halolib.plots.drawing import axes_of, keep_pdf, later, next_pdf, settle

_ON_INPUT = (
    "const [id, shown] = JSON.parse(this.dataset.frames)[this.value], box = this.closest('figure');"
    "box.querySelector(':scope > svg > use').setAttribute('href', '#' + id);"
    "box.querySelector('output').textContent = this.ariaValueText = shown"
)


def _svg(fig: Figure) -> Element:
    """The figure as SVG without namespaces, whose ids depend only on what they name."""
    buffer = io.StringIO()
    with plt.rc_context({"svg.hashsalt": "halolib", "svg.fonttype": "path"}):
        fig.savefig(buffer, format="svg", dpi=150)
    plain = re.sub(r' xmlns="[^"]*"', "", buffer.getvalue()).replace("xlink:href", "href")
    return fromstring(plain)


def _scales(fig: Figure) -> list[Any]:
    """What decides how a figure's axes look."""
    return [
        (tuple(axis.get_view_interval()), axis.get_scale(), axis.get_label_text())
        for axis in axes_of(fig)
    ]


def _frames(figures: list[Figure], start: int, pdf: Path | None) -> list[Element]:
    """The SVG of each figure. Frames with the scales of the `start` borrow its layout and axes."""
    model = figures[start]
    scales = _scales(model)
    settle(model)
    for index, axis in enumerate(axes_of(model)):
        axis.set_gid(f"axis{index}")
    first = _svg(model)
    keep_pdf(model, pdf)
    drawn = {group.get("id"): group for group in first.iter("g")}

    def frame(fig: Figure) -> Element:
        if _scales(fig) != scales:
            settle(fig)
            return _svg(fig)
        fig.set_layout_engine(None)
        for ax, placed in zip(fig.axes, model.axes, strict=True):
            ax.set_position(placed.get_position(original=True))
        names = [f"axis{index}" for index in range(len(scales))]
        for name, axis in zip(names, axes_of(fig), strict=True):
            axis.set_visible(False)
            axis.axes.add_artist(Line2D([], [], gid=name, zorder=axis.zorder))  # keeps its place
        svg = _svg(fig)
        for group in list(svg.iter("g")):
            if group.get("id") in names:
                group[:] = drawn.get(group.get("id"), [])
        return svg

    return [first if index == start else frame(fig) for index, fig in enumerate(figures)]


def _shared(element: Element, definitions: dict[str, str], keep_id: bool = False) -> str:
    """Markup for `element`, with its groups and definitions moved into `definitions`."""
    if element.tag == "defs":
        for child in element.iterfind("*[@id]"):
            definitions[child.attrib["id"]] = _shared(child, definitions, keep_id=True)
        return ""
    attributes = ""
    for name, value in element.attrib.items():
        if name in ("d", "x", "y"):  # a hundredth of a point is finer than any screen
            value = re.sub(r"(\.\d\d)\d+", r"\1", " ".join(value.split()))
        if name != "id" or keep_id:
            attributes += f' {name}="{escape(value)}"'
    content = "".join(_shared(child, definitions) for child in element)
    if element.tag != "g":
        return f"<{element.tag}{attributes}" + (f">{content}</{element.tag}>" if content else "/>")
    if not attributes and len(element) <= 1:
        return content
    key = "g" + hashlib.sha256((attributes + content).encode()).hexdigest()[:10]
    definitions[key] = f'<g id="{key}"{attributes}>{content}</g>'
    return f'<use href="#{key}"/>'


def slider(
    draw: Callable[[Any], Figure],
    values: Iterable[Any],
    label: str,
    caption: str,
    *,
    data: Provenance,
    alt: str,
    start: int | None = None,
) -> None:
    """Display a figure for each of several values, under a slider that needs no running Python.

    Parameters
    ----------
    draw : callable
        Returns the figure for one value. It should fix the axis limits, so that only curves move.
    values : iterable of float or str
        The slider's stops.
    label : str
        The slider's name, in Markdown.
    caption, data, alt
        As for `show`.
    start : int, optional
        The index of the value shown first, and saved as a PDF. By default the middle one.
    """
    values = list(values)
    if not values:
        raise InputError("A slider needs at least one value.")
    start = len(values) // 2 if start is None else start % len(values)
    figures = []
    for value in values:
        figures.append(draw(value))
        plt.close(figures[-1])
    stops = [f"{value:.4g}" if isinstance(value, Real) else str(value) for value in values]
    display_captioned(later(_body, figures, stops, start, label, alt, next_pdf()), caption, data)


def _body(
    figures: list[Figure], stops: list[str], start: int, label: str, alt: str, pdf: Path | None
) -> str:
    definitions: dict[str, str] = {}
    frames = []
    for stop, svg in zip(stops, _frames(figures, start, pdf), strict=True):
        for definition in svg.iterfind("defs"):
            _shared(definition, definitions)
        frame = _shared(svg.findall("g")[0], definitions).split('"')[1].removeprefix("#")
        frames.append((frame, stop))
    box = svg.attrib["viewBox"]
    first, shown = frames[start]
    return (
        f'<svg role="img" tabindex="0" aria-label="{escape(alt)}" viewBox="{box}"'
        f' width="{float(box.split()[2]) / 0.72:.0f}" stroke-linejoin="round">'
        f'<defs>{"".join(definitions.values())}</defs><use href="#{first}"/></svg>'
        f'<label class="hl-control"><span>{inline(label)}</span>'
        f'<input type="range" min="0" max="{len(frames) - 1}" value="{start}" autocomplete="off"'
        f' aria-valuetext="{escape(shown)}" data-frames="{escape(json.dumps(frames))}"'
        f' oninput="{escape(_ON_INPUT)}"><output>{escape(shown)}</output></label>'
    )
