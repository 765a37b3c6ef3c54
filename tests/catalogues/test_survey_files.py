"""Shear surveys' files as they are distributed, and the faults that they hide."""

import gzip
import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

import halolib as hl
from benchmarks import kids_file
from halolib.catalogues import Footprint, source_arrays
from halolib.errors import HalolibWarning, InputError
from tests.catalogues.test_presets import HSC, distributions, made_up
from tests.catalogues.test_sources import SHEAR, assert_same, shapes

pytestmark = pytest.mark.filterwarnings("error::halolib.errors.HalolibWarning")

PATCH = Footprint([(0.2, 0.6, 0.1, 0.9)])


def write(table, folder, layout):
    path = folder / f"shapes.{layout}"
    if layout == "fits.gz":
        table.write(folder / "plain.fits")
        path.write_bytes(gzip.compress((folder / "plain.fits").read_bytes(), 1))
    elif layout == "h5":  # as DES has it
        with h5py.File(path, "w") as file:
            for name in table.colnames:
                file[f"catalog/unsheared/{name}"] = table[name].data
    elif layout == "hdf5":
        table.write(path, path="shapes", serialize_meta=True)
    else:
        table.write(path)
    return path


@pytest.mark.parametrize("layout", ["fits", "fits.gz", "parquet", "h5", "hdf5", "csv"])
def test_part_of_the_sky_and_a_stream_are_those_of_the_whole(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("halolib.catalogues.sources._SCAN_ROWS", 400)
    monkeypatch.setenv("HALOLIB_CACHE", str(tmp_path / "cache"))
    table = shapes(weight=[1.0, 2.0, 3.0], flux=7.0)
    path = write(table, tmp_path, layout)
    part = hl.read_sources(path, footprint=PATCH, **SHEAR)
    assert "flux" not in part.colnames
    expected = hl.read_sources(table[PATCH.contains(table["ra"], table["dec"])], **SHEAR)
    assert_same([source_arrays(part)], source_arrays(expected))

    stream = hl.stream_sources(path, chunk_size=400, **SHEAR)
    chunks = [pickle.loads(pickle.dumps(chunk))() for chunk in stream.chunks]
    assert len(chunks) == (1 if layout == "csv" else 3)
    assert_same(list(map(source_arrays, chunks)), source_arrays(hl.read_sources(table, **SHEAR)))


def test_scaled_and_null_fits_columns_are_read_as_astropy_reads_them(tmp_path):
    table = shapes(weight=np.array([1, 2, 40_000], np.uint16), label="text")
    table["z_bin"] = np.ma.array(np.ones(1000, np.int16), mask=np.arange(1000) < 5, fill_value=77)
    table["ra"].unit = "rad"
    table.write(path := tmp_path / "shapes.fits")
    options = SHEAR | {"nz": {1: {"z": [1.0], "n": [1]}}}
    with pytest.warns(HalolibWarning, match="z_bin: 5"):
        part = hl.read_sources(path, footprint=Footprint([(0, 360, -90, 90)]), **options)
    assert np.array_equal(part["weight"], table["weight"][5:])
    np.testing.assert_allclose(part["ra"], np.degrees(table["ra"].data[5:]))


def test_a_wide_file_takes_only_the_memory_of_its_columns(tmp_path):
    kids_file.write(path := tmp_path / "wide.fits", kids_file.unlensed({kids_file.NORTH: 50_000}))
    options = {"survey": "kids-1000", "footprint": Footprint([(129, 141, -2, 3)])}
    hl.read_sources(path, **options)  # Imports are not the reader's memory.
    tracemalloc.start()
    hl.read_sources(path, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_bad_files_and_the_wrong_sky_are_refused(tmp_path):
    path = write(shapes(), tmp_path, "fits")
    with pytest.raises(InputError, match=r"No source lies in .* RA 10° to 20°"):
        hl.read_sources(path, footprint=Footprint([(10, 20, 0, 1)]), **SHEAR)
    with pytest.raises(InputError, match=r"no column 'g1'.*'e2'"):
        hl.read_sources(path, {"e1": "g1"}, footprint=PATCH, **SHEAR)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match="unfinished download"):
        hl.read_sources(path, footprint=PATCH, **SHEAR)


def test_kids_additive_bias_is_that_of_the_whole_file_if_it_is_wide(tmp_path):
    patch = Footprint([(129, 131, -1, 1)])
    galaxies = kids_file.unlensed({patch: 500, kids_file.SOUTH: 9500})
    galaxies["shape"] *= 0.01
    galaxies["shape"][:500] += 0.02  # lensing, which must stay
    kids_file.write(path := tmp_path / "kids.fits", galaxies, row_bytes=64)
    bias = kids_file.C + 0.02 * 0.05
    for sources in (
        hl.read_sources(path, survey="kids-1000", footprint=patch),
        hl.read_sources(hl.read_sources(path, survey="kids-1000"), survey="kids-1000")[:500],
        hl.stream_sources(path, survey="kids-1000", chunk_size=5000).chunks[0]()[:500],
    ):
        assert np.mean(sources["c1"] + 1j * sources["c2"]) == pytest.approx(bias, abs=1e-4)
        assert source_arrays(sources).e1.mean() == pytest.approx(0.019, abs=4e-4)
    kids_file.write(path, galaxies[:500], row_bytes=64)
    assert "c1" not in hl.read_sources(path, survey="kids-1000").colnames


def test_hsc_additive_bias_is_a_shear():
    file, nz, *_ = made_up("hsc-y3")
    file = file[file["b_mode_mask"] & (file["hsc_y3_zbin"] > 0)]
    file[f"{HSC}derived_shear_bias_c1"] = file[f"{HSC}derived_shear_bias_c2"] = 0.0
    clean = source_arrays(hl.read_sources(file, survey="hsc-y3", nz=nz))
    responsivity = 1 - np.average(
        file[f"{HSC}derived_rms_e"] ** 2, weights=file[f"{HSC}derived_weight"]
    )
    file[f"{HSC}derived_shear_bias_c1"] = 0.01
    file[f"{HSC}e1"] += 2 * responsivity * 0.01  # g = (e/2R − c)/(1 + m)
    biased = source_arrays(hl.read_sources(file, survey="hsc-y3", nz=nz))
    assert np.average(biased.e1 - clean.e1, weights=clean.weight) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("x_axis", "x", "y"), [("east", 1, 1j), ("west", -1, 1j), ("north", 1j, 1), ("south", -1j, 1)]
)
def test_a_galaxy_has_one_shape_whatever_the_axes(x_axis, x, y):
    major = np.exp(1j * np.radians(20))  # from east towards north
    along_x, along_y = ((major * np.conj(axis)).real for axis in (x, y))
    e = 0.3 * (along_x + 1j * along_y) ** 2
    row = {"ra": [1.0], "dec": [1.0], "z": [1.0], "e1": [e.real], "e2": [e.imag]}
    found = source_arrays(hl.read_sources(row, survey="sdss", x_axis=x_axis))
    assert found.e1[0] + 1j * found.e2[0] == pytest.approx(0.3 * major**2)


def test_the_sdss_preset_asks_for_its_axis():
    with pytest.raises(InputError, match="north–south"):
        hl.read_sources(shapes(), survey="sdss")


def test_kids_text_files_give_lower_edges(tmp_path):
    rows = [[0.0, 0], [0.05, 1], [0.1, 3], [0.15, 0]]
    np.savetxt(path := tmp_path / "TOMO1_Nz.asc", rows, header="# binstart, density")
    ((z, probability),) = source_arrays(hl.read_sources(shapes(), nz=path, **SHEAR)).nz
    assert z @ probability == pytest.approx((0.075 + 3 * 0.125) / 4)


def test_distributions_from_a_later_extension_and_slightly_negative(tmp_path):
    first, second = distributions(2)
    sources = Table({"Z_MID": first["z"], "BIN1": first["n"], "BIN2": second["n"]})
    sources["BIN1"][-12:] = -1e-4
    others = Table({"BIN1": [1], "BIN2": [1], "VALUE": [0.1]}), sources["Z_MID", "BIN2"]
    hdus = [fits.table_to_hdu(table) for table in (*others, sources)]
    for hdu, name in zip(hdus, ("xip", "nz_lens", "nz_source"), strict=True):
        hdu.name = name
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path := tmp_path / "2pt.fits")
    found = source_arrays(hl.read_sources(shapes(z_bin=[1, 2]), nz=path, **SHEAR)).nz
    assert [z @ probability for z, probability in found] == pytest.approx([0.6, 0.75])
    assert found[0][1].min() == 0


def test_failed_shapes_are_dropped_but_not_a_prediction_of_no_shear():
    table = shapes()
    table["e1"][:200] = table["e2"][:200] = 0
    with pytest.warns(HalolibWarning, match="e1 = e2 = 0: 200"):
        assert len(hl.read_sources(table, **SHEAR)) == 800
    table["e1"] *= 0.01
    table["e2"] *= 0.01
    assert len(hl.read_sources(table, **SHEAR)) == 1000


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(0.01, 0.95), st.floats(0, 6.28), st.floats(-80, 80), st.integers(3, 8))
def test_a_source_listed_twice_counts_once(arcsec, direction, dec, decimals):
    table = shapes(500)
    table["dec"] += dec
    table["ra"][0] = 0
    again = table[:100].copy()
    again["ra"] += arcsec / 3600 * np.cos(direction) / np.cos(np.radians(again["dec"]))
    again["dec"] += arcsec / 3600 * np.sin(direction)
    again["e1"], again["e2"] = again["e1"].round(decimals), again["e2"].round(decimals)
    with pytest.warns(HalolibWarning, match="repeated: 100"):
        found = hl.read_sources(np.concatenate([table, again]), **SHEAR)
    assert np.array_equal(found["e1"], table["e1"])


def test_chance_neighbours_are_not_repeats():
    table = shapes(200_000)
    table["ra"] *= 0.5  # 220 to the square arcminute: a sixth have a neighbour within 1″
    table["dec"] *= 0.5
    assert len(hl.read_sources(table, **SHEAR)) == 200_000


def test_tiles_that_measured_the_same_galaxies_are_refused(tmp_path):
    table = shapes()
    table[:600].write(tmp_path / "a.fits")
    table["ra"] += 0.3 / 3600
    table[500:].write(tmp_path / "b.fits")
    with pytest.raises(InputError, match="overlap"):
        hl.stream_sources(tmp_path, **SHEAR)
