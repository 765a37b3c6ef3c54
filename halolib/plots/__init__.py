"""The book's figure style, and the way figures, tables and results reach the reader."""

from halolib.plots import relations
from halolib.plots.display import save, say, show, table, text
from halolib.plots.findings import checked, finding, lead
from halolib.plots.mass_function import draw_binned
from halolib.plots.masses import density, estimates_against_truth, note_accuracy, percentile_band
from halolib.plots.slider import slider
from halolib.plots.style import COLOURS, corner, figure

__all__ = [
    "COLOURS",
    "checked",
    "corner",
    "density",
    "draw_binned",
    "estimates_against_truth",
    "figure",
    "finding",
    "lead",
    "note_accuracy",
    "percentile_band",
    "relations",
    "save",
    "say",
    "show",
    "slider",
    "table",
    "text",
]
