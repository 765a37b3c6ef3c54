"""Files in and tables out: readers, checks, streams, writers and the public data sets."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that the command can
# fetch data without loading astropy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
