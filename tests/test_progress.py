import pytest
from astropy.table import Table

import halolib as hl
from halolib import progress


@pytest.mark.parametrize("in_jupyterlab", [True, False])
def test_long_work_shows_its_progress_only_to_someone_watching(in_jupyterlab, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    if in_jupyterlab:
        monkeypatch.setenv("JPY_SESSION_NAME", "chapter.ipynb")
    cluster = Table({"ra": [150.0], "dec": [2.0], "z": [0.3]})
    sources = hl.simulate_sources(cluster, 15, imaging="lsst", n=30_000)
    hl.stack(cluster, sources, [0.3, 1, 2])
    likelihood = hl.LensingLikelihood(cluster, sources, hl.Cuts.annulus(0.3, 2))
    fit = likelihood.fit(hl.PowerLaw())
    likelihood.calibrate(fit, hl.Systematics(centre_offset=0), n=4)
    likelihood.marginalise(hl.PowerLaw(), hl.Systematics(centre_offset=0))
    likelihood.sample(fit)
    shown = capsys.readouterr().err
    for label in "Lensing", "Stacking", "Summing pairs", "Random catalogues", "Sweeps", "Steps":
        assert (label in shown) == in_jupyterlab
