"""The book's figure style, and the way figures, tables and results reach the reader."""

import lazy_loader

from halolib.plots import style  # noqa: F401 (importing it applies it)

# The public names are listed in __init__.pyi and imported on first use, so that the process that
# renders figures loads only matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
