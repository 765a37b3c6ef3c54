import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

import halolib as hl
from halolib.catalogues.sources import source_arrays
from halolib.errors import HalolibWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::halolib.errors.HalolibWarning")

SHEAR = {"kind": "shear", "x_axis": "east"}
NZ = {1: Table({"z": [0.5, 0.6], "n": [1, 3]}), 4: Table({"z": [1.0], "n": [7]})}
ARRAYS = ("ra", "dec", "e1", "e2", "weight", "response", "z", "z_err", "z_bin")


def shapes(n=1000, scatter=0.3, **columns):
    rng = np.random.default_rng(1)
    table = Table({"ra": rng.uniform(0, 1, n), "dec": rng.uniform(0, 1, n)})
    table["e1"], table["e2"] = rng.normal(0, scatter, (2, n))
    table["z"] = rng.uniform(0.3, 1.2, n)
    for name, values in columns.items():
        table[name] = np.resize(values, n)
    return table


def arrays(table, **options):
    return source_arrays(hl.read_sources(table, **(SHEAR | options)))


def assert_same(found, expected):
    for name in ARRAYS:
        if getattr(expected, name) is not None:
            joined = np.concatenate([getattr(part, name) for part in found])
            np.testing.assert_allclose(joined, getattr(expected, name), rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "`kind`"),
        ({"kind": "shear"}, "`x_axis`"),
        ({"kind": "distortion", "x_axis": "east"}, "needs `shape_noise`"),
        ({"survey": "euclid"}, "kids-1000"),
        (SHEAR | {"shape_noise": 30}, "from 0 to 1"),
        (SHEAR | {"nz": NZ}, "no column 'z_bin'"),
        (SHEAR | {"nz": Table({"z": [0.5, 1], "n": [1, -1]})}, "never negative"),
    ],
)
def test_conventions_have_no_default(options, cause):
    with pytest.raises(InputError, match=cause):
        hl.read_sources(shapes(), **options)


def test_variance_from_each_kind_of_input():
    table = shapes()
    square = np.asarray(table["e1"] ** 2 + table["e2"] ** 2)
    weight = np.resize([1.0, 5.0], 1000)
    cases = [
        (arrays(table, shape_noise=0.25), 0.25**2, False),
        (arrays(shapes(sigma_e=0.1, weight=weight), shape_noise=0.25), 0.25**2 + 0.01, False),
        (arrays(shapes(sigma_e=0.1)), square.mean() / 2, False),
        (arrays(shapes(weight=weight)), np.mean(weight * square) / 2 / weight, True),
        (arrays(table), square.mean() / 2, True),
    ]
    for found, variance, relative in cases:
        np.testing.assert_allclose(1 / found.weight, variance)
        assert found.relative_weights == relative
    with pytest.raises(InputError, match="no variance"):
        arrays(shapes(scatter=0))


def test_calibration_enters_the_response_and_c_comes_off_before_the_flip():
    table = shapes(m=[0.1, -0.1, 0.3, 0.1], c2=0.01, weight=[1, 2, 3, 2], z_bin=[1, 4])
    found = arrays(table, kind="distortion", x_axis="west", shape_noise=0.4, nz=NZ)
    assert np.array_equal(found.e1, table["e1"])
    np.testing.assert_allclose(found.e2, 0.01 - table["e2"])
    np.testing.assert_allclose(found.response[:2], [1.68 * 1.25, 1.68])
    assert found.z is None and found.z_bin[:2].tolist() == [0, 1]
    np.testing.assert_allclose(found.nz[0], [[0.5, 0.6], [0.25, 0.75]])


def test_a_density_on_an_uneven_grid_keeps_its_mean():
    z = np.geomspace(0.01, 6, 400)
    ((z, probability),) = arrays(shapes(), nz=Table({"z": z, "n": z**2 * np.exp(-z / 0.3)})).nz
    assert z @ probability == pytest.approx(0.9, rel=1e-3)


def test_a_bin_without_a_distribution_is_refused():
    with pytest.raises(InputError, match="z_bin 2"):
        hl.read_sources(shapes(z_bin=[1, 2]), nz=NZ, **SHEAR)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        *(("e1", bad) for bad in (-99, 99, -999, 9, 3, np.nan, np.inf, np.ma.masked)),
        *(("z", -99), ("weight", -99), ("weight", 99), ("weight", 0), ("m", -99), ("dec", 99)),
    ],
)
@pytest.mark.parametrize("read_before", [False, True])
def test_one_impossible_value_cannot_move_the_result(name, bad, read_before):
    table = shapes(weight=[1.0, 2.0, 3.0], m=[0.0, 0.02])
    expected = arrays(table[1:])
    table = Table(hl.read_sources(table, **SHEAR) if read_before else table, masked=True)
    table[name][0] = bad
    with pytest.warns(HalolibWarning, match="Dropped 1 of"):
        assert_same([arrays(table)], expected)


def test_noisy_distortions_are_all_kept():
    table = shapes(200_000, scatter=0.7)
    assert np.abs(table["e1"]).max() > 2.5
    assert len(hl.read_sources(table, survey="sdss", x_axis="east")) == 200_000


def test_a_missing_redshift_error_takes_the_mean_of_the_others():
    assert arrays(shapes(z_err=[0.1, -99, 0.3, 0.2])).z_err[1] == pytest.approx(0.2)


def test_unweighted_rows_are_not_held_against_a_catalogue():
    with pytest.warns(HalolibWarning, match="zero weight: 750"):
        assert len(hl.read_sources(shapes(weight=[0, 0, 0, 1]), **SHEAR)) == 250


def test_repeated_sources_count_once():
    sources = hl.read_sources(shapes(), **SHEAR)
    with pytest.warns(HalolibWarning, match="repeated: 1,000"):
        assert_same([source_arrays(sources[np.arange(2000) % 1000])], source_arrays(sources))


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet"])
def test_reading_again_changes_nothing_even_through_a_file(tmp_path, suffix):
    options = {"kind": "distortion", "x_axis": "west", "shape_noise": 0.4, "nz": NZ}
    sources = hl.read_sources(shapes(100, z_bin=[1, 4], c2=0.01, m=0.1), **options)
    assert np.shares_memory(hl.read_sources(sources)["e1"], sources["e1"])
    again = hl.read_sources(hl.write_table(sources, tmp_path / f"sources.{suffix}"))
    assert_same([source_arrays(again)], source_arrays(sources))
    assert again.meta["nz"] == sources.meta["nz"]


def write_stream(table, folder, layout):
    if layout == "fits":
        table.write(folder / "all.fits")
    elif layout == "parquet":
        arrow = pa.table({name: table[name].data for name in table.colnames})
        pq.write_table(arrow, folder / "all.parquet", row_group_size=max(len(table) // 7, 1))
    else:
        for name, rows in {
            "a.fits": slice(10),
            "b.parquet": slice(10, 700),
            "c.csv": slice(700, None),
        }.items():
            table[rows].write(folder / name)
        (folder / "README.txt").write_text("Not a tile.")
        return folder
    return folder / f"all.{layout}"


@pytest.mark.parametrize("layout", ["fits", "parquet", "tiles"])
@pytest.mark.parametrize(("chunk_size", "nz"), [(90, None), (400, NZ)])
def test_a_stream_gives_the_arrays_of_the_whole(tmp_path, layout, chunk_size, nz):
    rng = np.random.default_rng(2)
    table = shapes(weight=rng.uniform(1, 9, 1000), m=rng.normal(0, 0.1, 1000), z_bin=[1, 4, 4])
    table["z_err"] = np.where(np.arange(1000) < 300, np.nan, rng.random(1000))
    table["e1"][:150] = -99  # Whole chunks are unusable, but the catalogue is not.
    path = write_stream(table, tmp_path, layout)
    with pytest.warns(HalolibWarning, match="e1: 150"):
        stream = hl.stream_sources(path, chunk_size=chunk_size, nz=nz, **SHEAR)
    chunks = [pickle.loads(pickle.dumps(chunk))() for chunk in stream.chunks]
    assert len(stream) == 850
    assert layout == "tiles" or max(map(len, chunks)) <= chunk_size
    assert_same([source_arrays(chunk) for chunk in chunks], arrays(table[150:], nz=nz))


@pytest.mark.parametrize("layout", ["fits", "parquet"])
def test_a_stream_holds_one_chunk_at_a_time(tmp_path, layout):
    path = write_stream(shapes(600_000), tmp_path, layout)
    hl.stream_sources(path, **SHEAR)  # Imports are not the stream's memory.
    tracemalloc.start()
    for chunk in hl.stream_sources(path, chunk_size=30_000, **SHEAR).chunks:
        source_arrays(chunk())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600_000 * 5 * 8 / 2


def test_tiles_must_agree_and_not_overlap(tmp_path):
    shapes()[:600].write(tmp_path / "a.fits")
    shapes()[550:].write(tmp_path / "b.fits")
    with pytest.raises(InputError, match="overlap"):
        hl.stream_sources(tmp_path, **SHEAR)
    shapes(weight=1.0)[600:].write(tmp_path / "b.fits", overwrite=True)
    with pytest.raises(InputError, match=r"b\.fits has the columns"):
        hl.stream_sources(tmp_path, **SHEAR)


def test_a_few_huge_errors_do_not_hide_the_shape_noise():
    table = shapes(20_000, sigma_e=[9.99, *[0.05] * 499])
    assert np.median(arrays(table).weight) == pytest.approx(0.3**-2, rel=0.03)


@pytest.mark.parametrize(("name", "value"), [("z", 9.99), ("m", -1)])
def test_a_placeholder_redshift_or_calibration_drops_its_row(name, value):
    table = shapes(m=0.01)
    table[name][:100] = value
    with pytest.warns(HalolibWarning, match=f"{name}: 100"):
        assert len(hl.read_sources(table, **SHEAR)) == 900
