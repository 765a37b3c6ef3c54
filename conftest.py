"""What the tests and the doctests share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from halolib.catalogues.download import DownloadError

CHECKOUT = Path(__file__).parent

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

# The tests never read or fill the user's own cache.
os.environ["HALOLIB_CACHE"] = str(CHECKOUT / ".test_cache")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that needs a download is skipped when offline, except in CI."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(DownloadError) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 0, f"needs a download: {call.excinfo.value}")
    return report


@pytest.fixture(scope="session")
def public_data():
    """The folder of public catalogues and reference tables, which the project does not carry."""
    folder = Path(os.environ.get("HALOLIB_DATA") or CHECKOUT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("needs the public data: set HALOLIB_DATA to their folder")
    return folder
