"""Figures, tables and computed prose, as HTML that reads alike in JupyterLab and in the book."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from html import escape
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np
from astropy.table import MaskedColumn, Table
from IPython.display import display
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from mdit_py_plugins.dollarmath import dollarmath_plugin

from halolib.errors import InputError
from halolib.plots.drawing import image, later, next_pdf

Provenance = str | Sequence[str]
Rows: TypeAlias = Table | Sequence[Mapping[str, Any]]

#: A longer table shows only this many rows; the saved table has them all.
MAX_ROWS = 60

_PROVENANCE = {
    "observed": ("Observed data", "#00694C"),
    "simulated": ("Simulated data", "#A84A00"),
    "published": ("Published values", "#005A8D"),
    "analytic": ("Analytic model", "#5B6270"),
}

# Every output carries its own style, because a notebook has no style sheet of ours. Colours are
# inherited or translucent, so that they suit light and dark themes.
_STYLE = """<style>
figure.hl{margin:.6em 0 1em;max-width:56em;text-align:left;overflow-x:auto}
figure.hl>[tabindex]:is(img,svg):focus{max-width:none;outline:none}
figure.hl>img,figure.hl>svg{display:block;max-width:100%;height:auto;margin:0 auto;\
background:#fff;border-radius:6px}
figure.hl figcaption{margin:.6em 0;font:inherit;font-size:.92em;text-align:left;color:inherit}
.hl-data{color:#fff;font-size:.8em;font-weight:600;padding:.15em .6em;border-radius:1em;\
margin-right:.4em;white-space:nowrap}
.hl-scroll{overflow-x:auto}
figure.hl table{border-collapse:collapse;table-layout:auto;margin:0;font-size:.9em;color:inherit;\
font-variant-numeric:tabular-nums}
figure.hl table th,figure.hl table td{padding:.35em .7em;text-align:right;vertical-align:top;\
border-bottom:1px solid #8884}
figure.hl table th{vertical-align:bottom;border-bottom:2px solid #8888}
figure.hl table th small{font-weight:400;white-space:nowrap}
figure.hl table td{white-space:nowrap}
figure.hl table sup{line-height:0}
figure.hl table .hl-text{text-align:left}
figure.hl table td.hl-prose{text-align:left;white-space:normal;min-width:13em}
.hl-control{display:flex;flex-wrap:wrap;gap:.2em 1em;align-items:center;margin:.5em auto;\
max-width:36em}
.hl-control input{flex:1 1 12em;height:2em;accent-color:#0072B2}
.hl-control output{display:inline-block;min-width:4.5em;font-weight:600}
</style>"""


def _literal(string: str) -> str:
    """HTML for text. MathJax cannot match a delimiter that stands in an element of its own."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(string))


def _maths(tex: str) -> str:
    return rf'<span class="math">\({escape(tex)}\)</span>'


_MARKDOWN = MarkdownIt("js-default").use(dollarmath_plugin)
_MARKDOWN.add_render_rule("text", lambda _, tokens, i, *__: _literal(tokens[i].content))
_MARKDOWN.add_render_rule("math_inline", lambda _, tokens, i, *__: _maths(tokens[i].content))
_MARKDOWN.add_render_rule(
    "math_block",
    lambda _, tokens, i, *__: rf'<div class="math">\[{escape(tokens[i].content)}\]</div>',
)


def inline(markdown: str) -> str:
    """HTML for a line of Markdown with maths. HTML in it stays text."""
    return _MARKDOWN.renderInline(markdown)


def text(string: object) -> str:
    r"""Escape a user's string, so that it stays text in `say` and in captions.

    Parameters
    ----------
    string : object
        A name, a path or anything else that did not come from the book.

    Returns
    -------
    str
        Markdown that shows it as it is, on one line.

    Examples
    --------
    >>> print(text("my_*.fits"))
    my\_\*\.fits
    """
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(str(string).split()))


def say(markdown: str) -> None:
    """Display Markdown with maths, such as a sentence that holds this run's numbers.

    Parameters
    ----------
    markdown : str
        Maths goes between dollar signs. HTML stays text.
    """
    display_markdown(markdown, "hl-say")


def display_markdown(markdown: str, classes: str) -> None:
    """Display Markdown in a box of these CSS `classes`."""
    html = f'<div class="{classes}">{_MARKDOWN.render(markdown)}</div>'
    display({"text/html": html, "text/plain": markdown}, raw=True)


def display_captioned(body: str, caption: str, data: Provenance, *, above: bool = False) -> None:
    """Display the HTML `body` with a caption that opens by saying where its data come from."""
    labels = ""
    for kind in dict.fromkeys([data] if isinstance(data, str) else data):
        if kind not in _PROVENANCE:
            raise InputError(f"data must be among {', '.join(_PROVENANCE)}, not {kind!r}.")
        label, colour = _PROVENANCE[kind]
        labels += f'<span class="hl-data" style="background:{colour}">{label}</span> '
    legend = f"<figcaption>{labels}{inline(caption)}</figcaption>"
    html = f'{_STYLE}<figure class="hl">{legend + body if above else body + legend}</figure>'
    display({"text/html": html, "text/plain": caption}, raw=True)


def show(fig: Figure, caption: str, *, data: Provenance, alt: str) -> None:
    """Display a figure with its caption, and close it.

    ``halolib run`` also saves it as a PDF.

    Parameters
    ----------
    fig : matplotlib.figure.Figure
        The finished figure.
    caption : str
        Markdown, with maths between dollar signs.
    data : str or sequence of str
        What it shows: "observed", "simulated", "published" or "analytic", or several of them.
    alt : str
        What it shows, for a reader who cannot see it.
    """
    plt.close(fig)
    display_captioned(later(image, fig, alt, next_pdf()), caption, data)


def _number(value: float, digits: int) -> str:
    size = abs(value)
    if np.isinf(value):
        shown = "∞" if value > 0 else "-∞"
    elif size >= 1e6 or 0 < size < 1e-3:
        mantissa, exponent = f"{value:.{max(digits - 1, 0)}e}".split("e")
        shown = f"{mantissa} × 10<sup>{int(exponent)}</sup>"
    else:
        decimals = digits + (0 < size < 0.01) - (size >= 1) - (size >= 100) - (size >= 1000)
        shown = f"{value:,.{max(decimals, 0)}f}"
    return shown.replace("-", "−")


def _unit(unit: u.UnitBase) -> str:
    return escape(unit.to_string("unicode").replace("dex(", "log(").replace("°", "deg"))


def _with_maths(string: str) -> str:
    parts = re.split(r"\$(\S|\S[^$]*?\S)\$", string)
    return "".join(_maths(part) if i % 2 else _literal(part) for i, part in enumerate(parts))


def _cell(value: Any, name: str, digits: int, maths: bool) -> str:
    if value is None or np.ma.is_masked(value) or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, u.Quantity):
        return f"{_cell(value.value, name, digits, maths)} {_unit(value.unit)}"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        identifier = re.search(r"id$|index$|seed|year", name, re.IGNORECASE)
        return str(value) if identifier else f"{value:,}".replace("-", "−")
    if isinstance(value, Real):
        return _number(float(value), digits)
    return _with_maths(str(value)) if maths else _literal(str(value))


def _columns(rows: Rows) -> dict[str, Any]:
    if isinstance(rows, Table):
        return dict(Table(rows, copy=False).columns)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def table(
    rows: Rows,
    caption: str,
    *,
    data: Provenance,
    save: str | None = None,
    digits: int = 3,
    limit: int = MAX_ROWS,
) -> None:
    """Display an astropy Table or a list of dicts, with units in the header and gaps as dashes.

    Parameters
    ----------
    rows : astropy.table.Table or list of dict
        Maths between dollar signs is typeset in headers and in the cells of a list of dicts. A
        Table's cells are data, and always stay text.
    caption : str
        Markdown, with maths between dollar signs.
    data : str or sequence of str
        What it holds: "observed", "simulated", "published" or "analytic", or several of them.
    save : str, optional
        The name of a result table to write as well, as `save` does.
    digits : int
        Decimals for numbers below 1. Larger ones get fewer, and a column's ``format`` overrides it.
    limit : int
        The most rows to show. A table of more than 60 scrolls.
    """
    header, columns = "", []
    for name, column in _columns(rows).items():
        values = column[:limit]
        if getattr(column, "format", None):
            cells = [
                "–" if np.ma.is_masked(value) else _literal(shown)
                for value, shown in zip(values, values.iter_str_vals(), strict=True)
            ]
        else:
            cells = [_cell(value, name, digits, not isinstance(rows, Table)) for value in values]
        is_text = all(isinstance(value, str) or value is None for value in values)
        is_prose = any(isinstance(value, str) and len(value) > 32 for value in values)
        align = ' class="hl-text"' if is_text or is_prose else ""
        unit = getattr(column, "unit", None)
        unit_line = f"<br><small>{_unit(unit)}</small>" if unit and _unit(unit) else ""
        header += f'<th scope="col"{align}>{_with_maths(name)}{unit_line}</th>'
        opening = '<td class="hl-prose">' if is_prose else f"<td{align}>"
        columns.append([f"{opening}{cell}</td>" for cell in cells])
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    if len(rows) > limit:
        caption += f" The first {limit:,} of {len(rows):,} rows are shown."
    html = f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    if min(len(rows), limit) > MAX_ROWS:
        html = f'<div style="max-height: 30em; overflow-y: auto" tabindex="0">{html}</div>'
    display_captioned(
        f'<div class="hl-scroll" tabindex="0">{html}</div>', caption, data, above=True
    )
    if save is not None:
        _save(rows, save, data=[data] if isinstance(data, str) else list(data))


def _typed_column(values: list[Any]) -> MaskedColumn:
    """A column for a file: numbers if all the values that are present are, and otherwise text."""
    missing = [value is None or np.ma.is_masked(value) for value in values]
    present = [value for value, absent in zip(values, missing, strict=True) if not absent]
    units = {getattr(value, "unit", None) for value in present}
    numbers = [getattr(value, "value", value) for value in present]
    if len(units) == 1 and all(isinstance(number, Real | np.bool_) for number in numbers):
        array, unit = np.array(numbers), units.pop()
    else:
        array, unit = np.array([str(value) for value in present], dtype=str), None
    column = MaskedColumn(np.zeros(len(values), array.dtype), mask=True, unit=unit)
    column[np.logical_not(missing)] = array
    return column


def _results_folder() -> Path:
    """The folder that ``halolib run`` names, or else ``results/NOTEBOOK``."""
    notebook = Path(os.environ.get("JPY_SESSION_NAME", "")).stem  # JupyterLab sets this
    folder = Path(os.environ.get("HALOLIB_RESULTS") or Path("results", notebook))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _save(rows: Rows, name: str, **meta: Any) -> None:
    from halolib.catalogues.writers import write_table

    if not isinstance(rows, Table):
        rows = Table({key: _typed_column(values) for key, values in _columns(rows).items()})
    result = Table(rows, copy=False, meta={**rows.meta, **meta})
    parameters = json.loads(os.environ.get("HALOLIB_PARAMETERS", "{}"))
    write_table(result, _results_folder() / f"{name}.ecsv", parameters=parameters)


def save(rows: Rows, name: str) -> None:
    """Write a result table.

    ``halolib run`` puts it in the output folder, with the run's parameters in its header. In
    JupyterLab it goes to ``results/NOTEBOOK/`` beside the notebook, in place of the last run's.

    Parameters
    ----------
    rows : astropy.table.Table or list of dict
        The table. Quantities keep their units.
    name : str
        The file's name, without ``.ecsv``.
    """
    _save(rows, name)
