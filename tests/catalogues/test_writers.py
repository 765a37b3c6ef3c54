from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM, Planck18, w0waCDM
from astropy.table import Column, MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.catalogues.files import load_table
from halolib.cosmology import cosmology_of
from halolib.errors import InputError


def results():
    return Table(
        {
            "group_id": ["#1", 'the "big" {one}, <b>', "Дева", "007"],
            "object": MaskedColumn([2**62 + 1, 999999, 0, 5], mask=[0, 0, 0, 1]),
            "r50": MaskedColumn([0.1, 1 / 3, 0.3, 0.4], mask=[1, 0, 0, 0], unit=u.Mpc),
            "sigma_v": Column([100.0, 200, 300, 400], unit=u.km / u.s),
            "central": MaskedColumn([True, False, True, True], mask=[0, 0, 1, 0]),
            "flags": ["", "a b", "", "c"],
        }
    )


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet"])
@pytest.mark.parametrize("cosmology", [Planck18, w0waCDM(72, 0.3, 0.6, w0=-0.9, wa=0.1)])
def test_a_table_reads_back_as_it_was_written(tmp_path, suffix, cosmology):
    table, parameters = results(), {"seed": 3, "columns": {"z": "it's"}, "edges": [0.1, 1.0]}
    path = hl.write_table(
        table, tmp_path / f"a.{suffix}", cosmology=cosmology, parameters=parameters
    )
    found = load_table(path)
    assert found.colnames == table.colnames
    for name in table.colnames:
        assert found[name].tolist() == results()[name].tolist() == table[name].tolist()
        assert found[name].unit == table[name].unit
    assert found.meta["cosmology"].is_equivalent(cosmology)
    assert found.meta["parameters"] == parameters
    assert found.meta["halolib_version"] == hl.__version__
    assert not table.meta


@pytest.mark.parametrize("suffix", ["ecsv", "fits"])
def test_astropy_alone_finds_the_cosmology(tmp_path, suffix):
    table = results()
    table.meta["cosmology"] = FlatLambdaCDM(100, 0.25)
    found = cosmology_of(Table.read(hl.write_table(table, tmp_path / f"a.{suffix}")))
    assert (found.h, found.Om0) == (1, 0.25)


@given(text=st.text(st.sampled_from("a '&\"\\/=é\n"), max_size=300))
def test_any_text_survives_a_fits_header(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.fits"
    hl.write_table(Table({"a": [1]}), path, parameters={"name": text})
    assert load_table(path).meta["parameters"] == {"name": text}


def test_an_input_is_never_overwritten_under_any_name(tmp_path):
    source = tmp_path / "input.csv"
    source.write_text("precious")
    (tmp_path / "link.csv").symlink_to(source)
    for target in (source, tmp_path / "link.csv", tmp_path / ".." / tmp_path.name / "input.csv"):
        with pytest.raises(InputError, match="is an input"):
            hl.write_table(results(), target, inputs=[source])
    assert source.read_text() == "precious"


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    path = hl.write_table(results(), tmp_path / "a.fits")
    before = path.read_bytes()

    def fill_the_disk(_, partial, **__):
        partial.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Table, "write", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        hl.write_table(Table({"a": np.arange(3)}), path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.ecsv"):
        hl.write_table(results(), tmp_path / "a.pkl")


def test_masses_saved_to_csv_keep_their_h(tmp_path):
    members = Path(__file__).parent / "inputs" / "clean.csv"
    masses = hl.estimate_masses(hl.measure_groups(members, FlatLambdaCDM(100, 0.25)))
    path = hl.write_table(masses, tmp_path / "masses.csv")
    for source in (path, pd.read_csv(path)):
        again = hl.estimate_masses(source)
        assert (cosmology_of(again).h, cosmology_of(again).Om0) == (1, 0.25)
        for name in ("log_m200c_calibrated", "log_m200c_top3"):
            np.testing.assert_allclose(again[name], masses[name])
