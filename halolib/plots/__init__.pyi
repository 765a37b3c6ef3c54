from . import relations
from .display import save, say, show, table, text
from .findings import checked, finding, lead
from .mass_function import draw_binned
from .masses import density, estimates_against_truth, note_accuracy, percentile_band
from .sliders import slider
from .style import COLOURS, corner, figure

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
