"""The book's figure style, and the way figures, tables and sliders reach the reader."""

from halolib.plots.display import save, say, show, table, text
from halolib.plots.slider import slider
from halolib.plots.style import COLOURS, corner, figure

__all__ = ["COLOURS", "corner", "figure", "save", "say", "show", "slider", "table", "text"]
