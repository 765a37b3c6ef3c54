"""One real chapter, through the command that readers use."""

import pytest
from astropy.table import Table

from halolib.cli import main


@pytest.mark.filterwarnings("ignore")
def test_the_likelihood_chapter_recovers_its_input(tmp_path):
    options = ["-p", "catalogue", "mock", "-p", "seed", "1", "-o", str(tmp_path)]
    assert main(["run", "likelihood", *options]) == 0
    fit = Table.read(tmp_path / "likelihood_fit.ecsv")
    assert fit.meta["parameters"]["seed"] == 1
    assert all(abs(fit["value"] - fit["input"]) < 3 * fit["error"])
    assert "Simulated data" in (tmp_path / "likelihood.html").read_text("utf-8")
