"""Streams, threads, processes and a cluster all give the serial result."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import astropy.units as u
import numba
import numpy as np
import pytest

import halolib as hl

MODEL, EDGES = hl.PowerLaw(luminosity=2e11), [0.1, 0.5, 2] * u.Mpc
OPTIONS = {"kind": "distortion", "x_axis": "east", "shape_noise": 0.05}


def results(lenses, sources, client=None):
    likelihood = hl.LensingLikelihood(lenses, sources, client=client)
    fit, profile = likelihood.fit(MODEL), hl.stack(lenses, sources, EDGES, client=client)
    measured = [*fit.values.values(), fit.ts, *profile["delta_sigma"], *profile["error"]]
    return np.append(
        measured, likelihood.calibrate(fit, hl.Systematics(mass_scatter=0.1), n=4).samples
    )


@pytest.fixture
def stream(field, tmp_path):
    field.table.write(tmp_path / "shapes.fits")
    return hl.stream_sources(tmp_path / "shapes.fits", chunk_size=700, **OPTIONS)


def test_a_stream_gives_the_tables_result(field, stream):
    assert len(stream.chunks) > 5
    expected = results(field.lenses, field.sources)[:7]
    assert results(field.lenses, stream)[:7] == pytest.approx(expected, rel=1e-6)


def test_the_number_of_threads_changes_nothing(field, stream, monkeypatch):
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(results(field.lenses, stream))
    assert np.array_equal(*found)


def test_work_finishes_in_a_spawned_process(field):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        profile = pool.submit(hl.stack, field.lenses, field.sources, EDGES).result(120)
    expected = hl.stack(field.lenses, field.sources, EDGES)
    assert profile["delta_sigma"].tolist() == expected["delta_sigma"].tolist()


def test_a_cluster_gives_the_serial_result_even_when_a_worker_dies(field, stream, tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "killed"

    def die_once(chunk):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk()

    expected = results(field.lenses, stream)
    fatal = [*stream.chunks[:5], partial(die_once, stream.chunks[5]), *stream.chunks[6:]]
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as client:
        found = results(field.lenses, replace(stream, chunks=fatal), client)
    assert marker.exists()
    assert found == pytest.approx(expected, rel=1e-12)
