"""The one rule for when a mock takes GAMA's place."""

import warnings

from halolib.catalogues.download import DownloadError, fetch, registry
from halolib.errors import HalolibWarning


def gama_or_mock(asked: str) -> str:
    """Fetch GAMA and return "gama". If that fails, "auto" gives "mock" and "gama" an error."""
    try:
        for dataset, name in registry():
            if dataset == "gama":
                fetch(dataset, name)
    except DownloadError as error:
        if asked == "gama":
            raise
        message = f"GAMA could not be fetched, so a mock stands in for it. {error}"
        warnings.warn(message, HalolibWarning, stacklevel=3)
        return "mock"
    return "gama"
