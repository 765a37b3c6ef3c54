import gzip
import tracemalloc
import warnings

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.catalogues import files
from halolib.catalogues.columns import floats
from halolib.cosmology import C_LIGHT
from halolib.errors import HalolibWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::halolib.errors.HalolibWarning")

TEXT = """group_id,ra,dec,cz,log_stellar_mass
7,150.01,-1.02,15010.5,10.5
7,150.03,-1.01,15220.0,10.25
7,150.02,-1.04,14890.25,9.75
8,151.51,2.02,21010.0,11.0
8,151.53,2.01,21300.5,
8,151.52,2.05,20750.0,9.5
"""
HEADER, BODY = TEXT.split("\n", 1)


def members(**changes):
    table = Table.read(TEXT, format="ascii.csv")
    for name, values in changes.items():
        table[name] = values
    return table


def assert_clean(table, rtol=1e-12):
    assert table["group_id"].tolist() == [7, 7, 7, 8, 8, 8]
    for name in ("ra", "dec", "log_stellar_mass"):
        np.testing.assert_allclose(floats(table, name), floats(members(), name), rtol)
    np.testing.assert_allclose(table["z"], members()["cz"] / C_LIGHT, rtol)
    assert table["ra"].unit == u.deg


SPACED = TEXT.replace(",\n", ",nan\n").replace(",", "   ")
VARIANTS = {
    "plain": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", " | "),
    "spaces": SPACED,
    "commented header": "# Members of two groups\n# " + SPACED,
    "comment as wide as the table": SPACED.replace("\n", "\n# not the units at all\n", 1),
    "ruled header": SPACED.replace("\n", "\n---- ---- ---- ---- ----\n", 1),
    "byte-order mark and Windows line ends": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "capitals and padding": " Group ID , RA ,DEC, CZ ,Log Stellar Mass\n" + BODY,
    "title": "My groups, with ra and dec\n,,,,\n" + TEXT,
    "comments and empty rows": TEXT.replace("\n8", "\n\n# next\n,,,,\n8", 1) + "\n \n",
    "units in the header": "group_id,ra [deg],dec (deg),cz [km/s],log_stellar_mass\n" + BODY,
    "a row of units": f"{HEADER}\n,degrees,deg,km/s,dex\n{BODY}",
    "ids written as floats": TEXT.replace("\n7,", "\n7.0,").replace("\n8,", "\n8.0,"),
    "typographic minus": TEXT.replace("-", "−"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_text_gives_the_clean_result(tmp_path, variant):
    path = tmp_path / "members.txt"
    path.write_bytes(VARIANTS[variant].encode())
    assert_clean(hl.read_galaxies(path))


@pytest.mark.parametrize("kind", ["fits", "ascii.ecsv", "parquet", "votable", "ascii.ipac"])
def test_every_format_is_known_by_its_content(tmp_path, kind):
    table = members(cz=members()["cz"] * 1000 * u.m / u.s)
    table.write(tmp_path / "members", format=kind)
    assert_clean(hl.read_galaxies(tmp_path / "members"))
    (tmp_path / "members.gz").write_bytes(gzip.compress((tmp_path / "members").read_bytes()))
    if kind != "parquet":
        assert_clean(hl.read_galaxies(tmp_path / "members.gz"))


def test_a_short_text_file_takes_little_memory(tmp_path):
    (path := tmp_path / "lenses.csv").write_text("ra,dec,z\n150,2,0.3\n")
    hl.read_lenses(path)
    tracemalloc.start()
    hl.read_lenses(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7


def test_tables_in_memory_are_read_and_left_unchanged():
    table = members(ra=np.radians(members()["ra"]) * u.rad, dec=members()["dec"].astype(">f4"))
    before = table.copy()
    assert_clean(hl.read_galaxies(table), 1e-7)
    assert_clean(hl.read_galaxies(QTable(table)), 1e-7)
    assert table.colnames == before.colnames and not table.meta and table["ra"].unit == u.rad
    assert np.array_equal(table["ra"], before["ra"])
    assert_clean(hl.read_galaxies(members().to_pandas().set_index("group_id")))
    assert_clean(hl.read_galaxies(members(ra=members()["ra"] / 15 * u.hour)))


def test_units_are_converted_or_refused():
    mass = (np.full(6, 0.5) * u.dex(1e10 * u.Msun)).to(u.dex(u.kg))
    galaxies = hl.read_galaxies(members(log_stellar_mass=mass))
    np.testing.assert_allclose(galaxies["log_stellar_mass"], 10.5)
    lens = {"ra": [1.0], "dec": [2.0], "z": [0.2]}
    assert hl.read_lenses({**lens, "r50": [300] * u.kpc})["r50"][0] == pytest.approx(0.3)
    with pytest.raises(InputError, match="factor of h"):
        hl.read_lenses({**lens, "r50": [0.3] * u.Unit("Mpc/h")})


@given(st.floats(-360, 719))
def test_ra_may_be_in_any_range(ra):
    read = hl.read_lenses({"ra": [ra], "dec": [0.0], "z": [0.1]})["ra"][0]
    assert 0 <= read < 360
    assert np.exp(1j * np.radians(read)) == pytest.approx(np.exp(1j * np.radians(ra)))


@pytest.mark.parametrize(
    "ids",
    [
        ("9007199254740993", "9007199254740992"),
        ("123456789012345678901", "123456789012345678902"),
        ("007", "7"),
        ("1.10", "1.1"),
        ("#1", "#<b>{x}</b>"),
        ("Дева", "99"),
        ("-5", "0"),
    ],
)
def test_different_ids_stay_different(tmp_path, ids):
    text = TEXT.replace("\n7,", f"\n{ids[0]},").replace("\n8,", f"\n{ids[1]},")
    (tmp_path / "members.csv").write_text(text, encoding="utf-8")
    groups = hl.measure_groups(hl.read_galaxies(tmp_path / "members.csv"))
    assert set(map(str, groups["group_id"])) == set(ids)


def test_long_ids_survive_a_gap_in_parquet_but_not_a_float_column(tmp_path):
    frame = members().to_pandas()
    frame["group_id"] = pd.array([2**60 + 1] * 3 + [2**60] * 2 + [None], "Int64")
    frame.to_parquet(tmp_path / "members.parquet")
    for source in (frame, tmp_path / "members.parquet"):
        assert hl.read_galaxies(source)["group_id"].tolist() == [2**60 + 1] * 3 + [2**60] * 2 + [
            None
        ]
    with pytest.raises(InputError, match="merged"):
        hl.read_galaxies(members(group_id=np.full(6, 2.0**60)))


@pytest.mark.parametrize("alone", [-1, -99, -999, np.nan, 0])
def test_ungrouped_galaxies_stay_with_a_masked_id(alone):
    cz = C_LIGHT * np.array([0.05, 0.05, 0.1, 0.2, 0.05, 0.3])
    galaxies = hl.read_galaxies(members(group_id=[7, 7, alone, alone, alone, alone], cz=cz))
    assert galaxies["group_id"].tolist() == [7, 7, None, None, None, None]


def test_id_0_is_a_group_when_it_looks_like_one_except_in_gamas_column():
    table = members(group_id=[0, 0, 0, 1, 1, 1])
    assert hl.read_galaxies(table)["group_id"].tolist() == [0, 0, 0, 1, 1, 1]
    table.rename_column("group_id", "GroupID")
    assert hl.read_galaxies(table)["group_id"].tolist() == [0, 0, 0, 1, 1, 1]
    table["GroupID"] *= 100001
    assert hl.read_galaxies(table)["group_id"].tolist() == [None] * 3 + [100001] * 3


@pytest.mark.parametrize("name", ["ra", "dec", "cz"])
@pytest.mark.parametrize("bad", [99, -99, -999, np.nan, np.inf, np.ma.masked])
def test_a_row_that_lacks_a_needed_value_is_dropped_and_counted(name, bad):
    table = Table(members(), masked=True)
    table[name][1] = bad
    with pytest.warns(HalolibWarning, match="Dropped 1 of the 6"):
        galaxies = hl.read_galaxies(table)
    assert galaxies.meta["report"]["dropped"] == {"z" if name == "cz" else name: 1}
    assert galaxies["ra"].tolist() == np.delete(members()["ra"], 1).tolist()
    assert hl.read_galaxies(galaxies).meta == galaxies.meta


@pytest.mark.parametrize("bad", [99, -99, -999, 0, np.nan])
def test_a_missing_optional_value_masks_only_itself(bad):
    values = [10.0, bad, 10.0, 11.0, 11.0, 11.0]
    galaxies = hl.read_galaxies(members(log_stellar_mass=values, mag=values))
    for name in ("log_stellar_mass", "mag"):
        assert galaxies[name].tolist() == [10, None, 10, 11, 11, 11]
    assert galaxies.meta["report"]["masked"] == {"mag": 1, "log_stellar_mass": 1}


def test_a_legitimate_99_is_kept():
    table = members(
        group_id=[99] * 3 + [999] * 3,
        ra=[99, 99.1, 98.9, -99, -99.1, -98.9],
        cz=[99, 700, -99, 9999, 9800, 10100],
        velocity_error=[99, 20, 20, 20, 20, 20],
    )
    report = hl.read_galaxies(table).meta["report"]
    assert (report["kept"], report["masked"]) == (6, {"log_stellar_mass": 1})
    at_pole = members(ra=[0, 99, 200, 151.5, 151.6, 151.4], dec=[89.99] * 3 + [2] * 3)
    assert len(hl.read_galaxies(at_pole)) == 6


def test_proxies_lose_only_their_sentinels():
    lenses = hl.read_lenses(
        {
            "ra": [99.0, 200, 300],
            "dec": [0.0, 0, 0],
            "z": [0.1, 0.2, 0.3],
            "richness": [99, 4, -99],
            "velocity": [-99, -120, 50],
            "luminosity": [1e11, 99, -999],
            "log_lx": [43.0, 99, np.nan],
        }
    )
    assert lenses["richness"].tolist() == [99, 4, None]
    assert lenses["velocity"].tolist() == [-99, -120, 50]
    assert lenses["luminosity"].tolist() == [1e11, None, None]
    assert lenses["log_lx"].tolist() == [43, None, None]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"z": members()["cz"]}, "could each be the redshift"),
        ({"z": members()["cz"], "cz": np.full(6, np.nan)}, "map it to cz"),
        ({"z": members()["cz"] * u.km / u.s, "cz": np.full(6, np.nan)}, "map it to cz"),
        ({"cz": members()["cz"] / C_LIGHT}, "map it to z"),
        ({"log_stellar_mass": 10 ** members()["log_stellar_mass"]}, "linear"),
        ({"ra": members()["dec"], "dec": members()["ra"]}, "swapped"),
        ({"mag": np.linspace(-22, -19, 6)}, "apparent"),
        ({"sfr": np.linspace(-2.1, 1, 6)}, "logarithm"),
        ({"velocity_error": np.full(6, 1e-4)}, "multiply by c"),
        ({"ra": ["10:00:02.4"] * 5 + ["150.1"]}, "'150.1' in row 6"),
        ({"cz": ["15,010"] * 6}, "'15,010' in row 1.*thousands"),
        ({"dec": MaskedColumn(members()["dec"], mask=[1, 1, 1, 1, 0, 0])}, "Only 2 of the 6"),
    ],
)
def test_values_in_another_unit_are_refused_with_the_likely_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        hl.read_galaxies(members(**changes))


def test_mapping_columns():
    table = members(z=np.linspace(17, 18, 6), Rpetro=np.full(6, -20.0))
    table.rename_columns(["ra", "cz"], ["alpha", "v"])
    with pytest.raises(InputError, match=r"no column 'ra'.*'alpha'.*columns=\{'ra'"):
        hl.read_galaxies(table)
    with pytest.raises(InputError, match="Did you mean 'log_stellar_mass'"):
        hl.read_galaxies(table, {"log_stelar_mass": "z"})
    galaxies = hl.read_galaxies(table, {"ra": "ALPHA", "cz": "v", "mag": None})
    assert_clean(galaxies)
    assert galaxies["z_unused"][0] == 17
    assert "mag" not in hl.read_galaxies(galaxies).colnames


def test_repeated_rows_count_once():
    with pytest.warns(HalolibWarning, match="repeated: 8"):
        assert_clean(hl.read_galaxies(members()[[0, 1, 0, 2, 3, 4, 5, 4, 0, 1, 2, 3, 4, 5]]))
    groups = hl.measure_groups(members())
    assert hl.read_lenses(groups).colnames == groups.colnames
    with pytest.warns(HalolibWarning, match="repeated: 1"):
        assert hl.read_lenses(groups[[0, 1, 1]])["group_id"].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (BODY.encode(), "no header"),
        (HEADER.encode(), "no rows"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (TEXT.encode() + b"8,151.5\n", "Expected 5 columns, got 2: 8,151.5"),
        (TEXT.replace("dec", "ra").encode(), "more than once"),
        (b"PAR1 and nothing more", "cannot be read"),
    ],
)
def test_unusable_files_are_refused(tmp_path, content, cause):
    (tmp_path / "members.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        hl.read_galaxies(tmp_path / "members.csv")


def test_oversized_files_are_refused_from_their_size_or_header(tmp_path, monkeypatch):
    header = fits.table_to_hdu(members()).header
    header["NAXIS2"] = files.MAX_ROWS + 1
    (tmp_path / "huge.fits").write_text(fits.PrimaryHDU().header.tostring() + header.tostring())
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(InputError, match="stream_sources"),
    ):
        hl.read_galaxies(tmp_path / "huge.fits")
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1000)
    (tmp_path / "huge.csv").write_text(TEXT + BODY * 100)
    (tmp_path / "huge.csv.gz").write_bytes(gzip.compress((TEXT + BODY * 100).encode()))
    for name in ("huge.csv", "huge.csv.gz"):
        with pytest.raises(InputError, match="over the limit"):
            hl.read_galaxies(tmp_path / name)


def test_a_commented_row_is_left_out_aloud_but_ids_may_all_begin_with_a_hash(tmp_path):
    rows = [f"C{i},{10 + i},5,0.2\n" for i in range(3)]
    path = tmp_path / "lenses.csv"
    path.write_text(f"name,ra,dec,z\n{rows[0]}#{rows[1]}# removed: B, C, D, and E\n{rows[2]}")
    with pytest.warns(HalolibWarning, match="left out as comments: 1"):
        assert hl.read_lenses(path)["name"].tolist() == ["C0", "C2"]
    path.write_text("name,ra,dec,z\n#" + "#".join(rows))
    assert hl.read_lenses(path)["name"].tolist() == ["#C0", "#C1", "#C2"]


@pytest.mark.parametrize(
    ("name", "values", "masked"),
    [
        ("log_lx", [0, 43.1, -1, 44], [True, False, True, False]),
        ("log_ratio", [0, 0.4, -1, 1], [False] * 4),
        ("richness", [999, 20, 9999, 99], [True, False, True, False]),
        ("speed", [999, 400, 700, 200], [False] * 4),
    ],
)
def test_a_placeholder_among_proxies_is_masked(name, values, masked):
    lenses = hl.read_lenses({"ra": [1, 2, 3, 4], "dec": [0] * 4, "z": [0.2] * 4, name: values})
    assert np.ma.getmaskarray(lenses[name]).tolist() == masked


def test_a_row_of_totals_is_no_lens(tmp_path):
    path = tmp_path / "lenses.csv"
    path.write_text("name,ra,dec,z\nA,10,1,0.1\nB,20,2,0.2\nTotal,30,3,0.3\n")
    with pytest.warns(HalolibWarning, match="Total"):
        assert list(hl.read_lenses(path)["z"]) == [0.1, 0.2]
