"""Files as their makers wrote them. Each in inputs/ holds the made-up galaxies of clean.csv."""

import gzip
import json
from pathlib import Path

import astropy.units as u
import h5py
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.cosmology.units import littleh
from astropy.io import fits
from astropy.table import MaskedColumn, Table, vstack
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.catalogues import readers
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY
from halolib.errors import HalolibWarning, InputError, interface

pytestmark = pytest.mark.filterwarnings("error::halolib.errors.HalolibWarning")

INPUTS = Path(__file__).parent / "inputs"
NAMES = ["group_id", "ra", "dec", "cz", "log_stellar_mass"]


def clean(**changes):
    table = Table.read(INPUTS / "clean.csv", format="ascii.csv")
    for name, values in changes.items():
        table[name] = values
    return table


def assert_clean(galaxies, mass_error=1e-9):
    right = clean()
    assert galaxies["group_id"].tolist() == right["group_id"].tolist()
    for name in ("ra", "dec"):
        np.testing.assert_allclose(galaxies[name], right[name], atol=1e-5, rtol=0)
    np.testing.assert_allclose(galaxies["z"], right["cz"] / C_LIGHT, atol=1e-7)
    np.testing.assert_allclose(
        galaxies["log_stellar_mass"], right["log_stellar_mass"], atol=mass_error, rtol=0
    )


@pytest.mark.parametrize(
    "name",
    [
        "vizier.tsv",
        "journal.mrt",
        "cds/table1.dat",
        "sexagesimal.csv",
        "fixed_width.txt",
        "columns.hdf5",
    ],
)
def test_published_formats(name):
    assert_clean(hl.read_galaxies(INPUTS / name))


@pytest.mark.parametrize("separator", ["\t", ";", "|"])
@pytest.mark.parametrize("sexagesimal", [False, True])
def test_vizier_in_each_of_its_forms(tmp_path, separator, sexagesimal):
    text = (INPUTS / "vizier.tsv").read_text()
    if sexagesimal:
        rows = (INPUTS / "sexagesimal.csv").read_text().split("\n", 1)[1]
        head = text.split("  1\t")[0].replace("deg\tdeg", '"h:m:s"\t"d:m:s"')
        text = head + rows.replace(":", " ").replace(",", "\t")
    (tmp_path / "asu.tsv").write_text(text.replace("\t", separator))
    assert_clean(hl.read_galaxies(tmp_path / "asu.tsv"))


@given(st.floats(0, 359.9), st.floats(-89.9, 89.9), st.sampled_from([":", " ", "letters"]))
def test_sexagesimal_angles_agree_with_astropy(ra, dec, mark):
    from astropy.coordinates import Angle

    style = {"precision": 4, "pad": True} | ({} if mark == "letters" else {"sep": mark})
    lens = {
        "ra": [Angle(ra, u.deg).to_string(u.hourangle, **style)],
        "dec": [Angle(dec, u.deg).to_string(u.deg, **style)],
        "z": [0.1],
    }
    read = hl.read_lenses(lens)
    assert (read["ra"][0], read["dec"][0]) == pytest.approx((ra, dec), abs=1e-6)


def test_a_file_with_no_header_is_named_by_position():
    with pytest.raises(InputError, match=r"no header.*col1 to col5"):
        hl.read_galaxies(INPUTS / "no_header.dat")
    columns = {name: f"col{number}" for number, name in enumerate(NAMES, 1)}
    assert_clean(hl.read_galaxies(INPUTS / "no_header.dat", columns))


def test_a_file_of_one_column(tmp_path):
    (tmp_path / "a.csv").write_text("disp\n300\n900.5\n")
    groups = hl.groups.read_groups(tmp_path / "a.csv", {"sigma_v": "disp"})
    assert groups["sigma_v"].tolist() == [300, 900.5]


def test_one_of_several_tables_must_be_chosen(tmp_path):
    with pytest.raises(InputError, match=r"'NORTH', 'SOUTH'.*table='NORTH'"):
        hl.read_galaxies(INPUTS / "two_tables.fits")
    parts = [hl.read_galaxies(INPUTS / "two_tables.fits", table=name) for name in ("north", 2)]
    assert_clean(vstack(parts, metadata_conflicts="silent"))

    notes = fits.table_to_hdu(Table({"filter": ["r"], "depth": [19.8]}))
    fits.HDUList([fits.PrimaryHDU(), notes, fits.table_to_hdu(clean())]).writeto(tmp_path / "a")
    assert_clean(hl.read_galaxies(tmp_path / "a"))

    clean(cz=clean()["cz"] * 1000 * u.m / u.s).write(tmp_path / "a.h5", "one", serialize_meta=True)
    assert_clean(hl.read_galaxies(tmp_path / "a.h5"))
    with h5py.File(tmp_path / "a.h5", "a") as file:
        for name, column in clean(ra=np.radians(clean()["ra"])).columns.items():
            file[f"two/{name}"] = column
        file["two/ra"].attrs["unit"] = "rad"
    with pytest.raises(InputError, match="'one', 'two'"):
        hl.read_galaxies(tmp_path / "a.h5")
    assert_clean(hl.read_galaxies(tmp_path / "a.h5", table="/two"))

    text = (INPUTS / "vizier.tsv").read_text()
    (tmp_path / "a.tsv").write_text(f"#\n#Table\tJ_1:\n{text}\n#Table\tJ_2:\n{text}")
    with pytest.raises(InputError, match="'J_1', 'J_2'"):
        hl.read_galaxies(tmp_path / "a.tsv")
    assert_clean(hl.read_galaxies(tmp_path / "a.tsv", table="J_2"))


def test_ecsv_with_comments_among_its_rows(tmp_path):
    clean().write(tmp_path / "a.ecsv")
    text = (tmp_path / "a.ecsv").read_text()
    (tmp_path / "a.ecsv").write_text(text.replace("\n2 ", "\n# the next group\n2 ", 1))
    assert_clean(hl.read_galaxies(tmp_path / "a.ecsv"))


def test_an_open_quotation_mark_is_refused_but_a_line_break_in_a_cell_is_not(tmp_path):
    with pytest.raises(InputError, match="Line 9 opens"):
        hl.read_galaxies(INPUTS / "open_quote.csv")
    text = (INPUTS / "open_quote.csv").read_text().replace('"merger', '"merger,\nperhaps"')
    (tmp_path / "a.csv").write_text(text)
    assert_clean(hl.read_galaxies(tmp_path / "a.csv"))


def test_a_line_break_in_a_first_cell_is_not_an_open_quotation_mark(tmp_path):
    (tmp_path / "a.csv").write_text('name,ra,dec,z\n"Abell\n1",1,2,0.1\nAbell 2,3,4,0.2\n')
    assert hl.read_lenses(tmp_path / "a.csv")["name"].tolist() == ["Abell\n1", "Abell 2"]


def test_points_for_thousands_are_refused_beside_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("ra;dec;cz\n9,94;-0,37;9.371\n9,98;-0,35;18.543\n")
    with pytest.raises(InputError, match=r"9\.371.*thousands"):
        hl.read_lenses(tmp_path / "a.csv")


def test_a_damaged_gzip_is_an_input_error(tmp_path):
    packed = bytearray(gzip.compress(np.random.default_rng(0).bytes(9000).hex("\n").encode() * 9))
    packed[len(packed) // 2 : len(packed) // 2 + 600] = b"\xff" * 600
    (tmp_path / "a.csv.gz").write_bytes(packed)
    with pytest.raises(InputError, match=r"a\.csv\.gz"):
        hl.read_galaxies(tmp_path / "a.csv.gz")


def test_awkward_ids_stay_text_through_csv(tmp_path):
    with pytest.warns(HalolibWarning, match="id NA"):
        galaxies = hl.read_galaxies(INPUTS / "awkward_ids.csv")
    assert set(galaxies["group_id"]) == {"=1+1", "@SUM(A1)", "NA"}
    galaxies["note"] = ["'=x", "'plain", "-a", "+"] * 3
    path = hl.write_table(galaxies, tmp_path / "a.csv")
    assert '"=' not in path.read_text() and '"@' not in path.read_text()
    with pytest.warns(HalolibWarning, match="id NA"):
        again = hl.read_galaxies(path)
    assert again["group_id", "note"].as_array().tolist() == [
        *map(tuple, galaxies["group_id", "note"])
    ]
    assert hl.read_galaxies(path, missing="NA")["group_id"].mask.sum() == 4
    from_r = hl.read_galaxies(clean(group_id=["1"] * 4 + ["2"] * 4 + ["NA"] * 4))
    assert from_r["group_id"].tolist() == [1] * 4 + [2] * 4 + [None] * 4


def test_a_second_spectrum_counts_once_within_a_group():
    with pytest.warns(HalolibWarning, match="repeated: 2"):
        assert_clean(hl.read_galaxies(INPUTS / "repeat_spectra.csv"))
    table = clean()[[*range(12), 0, 1]]
    table["group_id"][12] = 4
    table["log_stellar_mass"][13] = 9
    assert len(hl.read_galaxies(table)) == 14


@pytest.mark.parametrize(("arcsec", "decimals"), [(1, 9), (0, 2), (1, 3)])
def test_lenses_listed_twice_count_once(arcsec, decimals):
    rng = np.random.default_rng(1)
    lenses = Table({name: rng.uniform(0.1, 0.5, 300) for name in ("ra", "dec", "z")})
    again = lenses.copy()
    again["dec"] += arcsec / 3600
    again["z"] = lenses["z"].round(decimals)
    with pytest.warns(HalolibWarning, match="repeated: 300"):
        assert hl.read_lenses(vstack([lenses, again]))["z"].tolist() == lenses["z"].tolist()
    again["z"] += 0.05
    assert len(hl.read_lenses(vstack([lenses, again]))) == 600


def test_chance_neighbours_are_not_repeats():
    ra, dec = np.random.default_rng(2).uniform(0, 1, (2, 5000))  # a dozen pairs within 2"
    assert len(hl.read_lenses({"ra": ra, "dec": dec, "z": np.full(5000, 0.2)})) == 5000


def test_two_redshifts_never_resolve_to_the_wrong_one():
    with pytest.raises(InputError, match=r"'z' and 'redshift'.*columns={'z': 'redshift'}"):
        hl.read_galaxies(INPUTS / "z_band.csv")
    assert_clean(hl.read_galaxies(INPUTS / "z_band.csv", {"z": "redshift"}))
    z = clean()["cz"] / C_LIGHT
    photometric = z + np.random.default_rng(0).normal(0, 0.01, 12)
    for rival in ({"z": photometric}, {"Z": np.linspace(0.008, 0.02, 12)}):
        with pytest.raises(InputError, match="could each be"):
            hl.read_galaxies(clean(**rival))
        assert_clean(hl.read_galaxies(hl.read_galaxies(clean(**rival), {"cz": "cz"})[:]))
    assert_clean(hl.read_galaxies(clean(z=z.round(3))))
    assert_clean(hl.read_galaxies(clean(z=z, z_spec=MaskedColumn(z, mask=z > 0.05))))


def test_little_h_is_worked_out_or_refused():
    with pytest.raises(InputError, match=r"factor of h.*cosmology="):
        hl.read_galaxies(INPUTS / "little_h.csv")
    assert_clean(hl.read_galaxies(INPUTS / "little_h.csv", cosmology=DEFAULT_COSMOLOGY), 0.001)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        *[(unit, 2) for unit in ("Mpc/h", "h^-1 Mpc", "h^{-1} Mpc", "h-1.Mpc", u.Mpc / littleh)],
        ("kpc/h", 0.002),
        ("h70^-1 Mpc", 1.4),
        ("Mpc", 1),
    ],
)
def test_every_spelling_of_h(unit, expected):
    lenses = Table({"ra": [1.0], "dec": [2.0], "z": [0.2], "r50": [1.0], "size": [1.0]})
    lenses["r50"].unit = lenses["size"].unit = unit
    read = hl.read_lenses(lenses, cosmology=FlatLambdaCDM(50, 0.3))
    assert read["r50"][0] == pytest.approx(expected)
    assert read["size"].quantity[0].to_value(u.Mpc) == pytest.approx(expected)


def test_hours_are_told_by_squashed_groups_and_not_by_their_range():
    with pytest.raises(InputError, match=r"'alpha' .* seems to be in hours"):
        hl.read_galaxies(clean(alpha=clean()["ra"] / 15), {"ra": "alpha"})
    moved = clean()["ra"] - np.repeat([0, 140, 190], 4)
    assert len(hl.read_galaxies(clean(ra=moved))) == 12


def test_other_meanings_under_a_name_are_refused():
    lenses = {"ra": [1, 2], "dec": [0, 0], "z": [0.1, 0.2]}
    with pytest.raises(InputError, match="log_luminosity"):
        hl.read_lenses({**lenses, "luminosity": [10.5, 11.7]})
    assert len(hl.read_lenses({**lenses, "luminosity": [2.5, 40]})) == 2
    with pytest.raises(InputError, match="'M_Mean200' is an M200m"):
        hl.read_galaxies(clean(M_Mean200=np.full(12, 1e13)), {"m200c_true": "M_Mean200"})
    with pytest.raises(InputError, match=r"'group_id'.*shared by galaxies"):
        hl.read_galaxies(vstack([clean(), clean(ra=clean()["ra"] + 100)]))


@pytest.mark.parametrize(
    ("centre", "placeholder"), [(1500, 0), (2500, -1), (2500, -99), (9000, 9999), (20000, 999)]
)
def test_a_placeholder_far_from_its_fellows(centre, placeholder):
    cz = centre + np.tile([300, -350, 10, -120], 3) + np.repeat([0, 5, 9], 4)
    cz[2] = placeholder
    with pytest.warns(HalolibWarning, match=r"Dropped 1 of the 12 galaxies \(cz: 1\)"):
        assert placeholder not in hl.read_galaxies(clean(cz=cz))["cz"]


def test_a_placeholder_that_repeats_even_among_its_fellows():
    cz = 9999 + np.arange(-60, 60, 10)
    assert len(hl.read_galaxies(clean(cz=cz))) == 12
    cz[[1, 9]] = 9999
    with pytest.warns(HalolibWarning, match="Dropped 3"):
        hl.read_galaxies(clean(cz=cz))


def test_stated_placeholders():
    table = clean(note=["?!"] * 12)
    table["log_stellar_mass"][3] = 7.77
    for missing in (7.77, "7.77", [7.77, "?!"], {"log_stellar_mass": 7.77}):
        read = hl.read_galaxies(table, missing=missing)
        assert read.meta["report"]["masked"] == {"log_stellar_mass": 1}


def test_remedies_are_spelled_for_where_the_user_is(monkeypatch):
    table = clean(**{f"flux_{number}": np.ones(12) for number in range(150)})
    table["dec_of_galaxy"] = table.columns.pop("dec")
    with pytest.raises(InputError, match=r"'dec_of_galaxy'.*columns={'dec': 'NAME'}"):
        hl.read_galaxies(table)
    with interface("masses", ["columns"]), pytest.raises(InputError, match="--column dec=NAME"):
        hl.read_galaxies(table)
    monkeypatch.setenv("HALOLIB_PARAMETERS", json.dumps({"columns": {}}))
    with pytest.raises(InputError, match=r"""-p columns '{"dec": "NAME"}'"""):
        hl.read_galaxies(table)


def test_a_table_is_checked_once_and_again_after_any_edit(monkeypatch):
    galaxies = hl.read_galaxies(clean())
    with monkeypatch.context() as patch:
        patch.setattr(readers, "load_columns", None)
        again = hl.read_galaxies(galaxies.copy())
    assert_clean(again)
    again["extra"] = 1
    assert "extra" not in galaxies.colnames

    edited = galaxies.copy()
    edited["dec"][3] = -99
    with pytest.warns(HalolibWarning, match="Dropped 1"):
        hl.read_galaxies(edited)
    edited = galaxies.copy()
    edited["dec"].unit = u.arcmin
    np.testing.assert_allclose(hl.read_galaxies(edited)["dec"], galaxies["dec"] / 60)
    edited = galaxies.copy()
    edited["cz"] *= 2
    with pytest.raises(InputError, match="disagree"):
        hl.read_galaxies(edited)


def test_satellites_that_crowd_a_core_are_not_second_spectra():
    rng = np.random.default_rng(3)
    group = np.repeat(np.arange(4000), 5)
    offset = rng.uniform(0, 0.01, 20_000) * np.exp(2j * np.pi * rng.random(20_000))
    table = Table({"group_id": group + 1, "ra": 30 + group / 20 + offset.real, "dec": offset.imag})
    table["z"] = rng.normal(0.1, 0.001, 20_000)
    table["mag"] = rng.uniform(17, 19, 20_000)
    assert not hl.read_galaxies(table[np.abs(offset) > 1e-4]).meta["report"]["dropped"]
