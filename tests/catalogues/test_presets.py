"""Each preset on a made-up file with the survey's columns: against the shear put in, and dsigma."""

import astropy.cosmology.units as cu
import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import halolib as hl
from halolib.catalogues.sources import source_arrays
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import HalolibWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::halolib.errors.HalolibWarning")

N, GAMMA = 60_000, 0.05
SURVEYS = ["sdss", "kids-1000", "kids-legacy", "des-y3", "hsc-y3", "cfhtlens"]
Z = np.arange(0.005, 3, 0.01)
AXIS = {"sdss": {"x_axis": "east"}}
HSC = "i_hsmshaperegauss_"


def distributions(count):
    return [
        Table({"z": Z, "n": np.exp(-(((Z - 0.6 - 0.15 * i) / 0.1) ** 2))}) for i in range(count)
    ]


def made_up(survey):
    """A constant tangential shear about (150, 0), without noise, as the survey would publish it.

    Returns the file's table, its n(z), the same sources as dsigma wants them, and the true shear
    with x east.
    """
    rng = np.random.default_rng(0)
    east, north = rng.uniform(-0.2, 0.2, (2, N))
    ra, dec, weight = 150 + east, north, rng.uniform(2, 7, N)
    shear = -GAMMA * np.exp(2j * np.arctan2(north, east))
    west, z, nz = shear.conj(), rng.integers(5, 131, N) / 100, None
    theirs = Table({"ra": ra, "dec": dec, "w": weight})
    if survey == "sdss":
        e, z = 2 * (1 - 0.4**2) * shear, z + 0.3
        file = {"ra": ra, "dec": dec, "e1": e.real, "e2": e.imag, "z": z, "weight": weight}
        theirs["z"], theirs["e_rms"], e = z, 0.4, e.conj()
    elif survey == "cfhtlens":
        m, c2, z = rng.normal(-0.06, 0.03, N), rng.uniform(0, 0.004, N), z + 0.3
        e = (1 + m) * west
        file = {"ALPHA_J2000": ra, "DELTA_J2000": dec, "e1": e.real, "e2": e.imag + c2}
        file |= {"weight": weight, "m": m, "c2": c2, "Z_B": z}
        theirs["z"], theirs["m"] = z, m
    elif survey == "kids-1000":
        nz, index = distributions(5), np.digitize(z, [0.105, 0.305, 0.505, 0.705, 0.905, 1.205]) - 1
        m = np.array([-0.009, -0.011, -0.015, 0.002, 0.007, 0])[index]
        e = (1 + m) * west
        file = {"ALPHA_J2000": ra, "DELTA_J2000": dec, "e1": e.real, "e2": e.imag}
        file |= {"weight": weight, "Z_B": z.astype(np.float32)}
        theirs["z_bin"], theirs["m"] = index, m
    elif survey == "kids-legacy":
        nz, index = distributions(6), rng.integers(0, 6, N)
        e = (1 + np.array([-0.023, -0.016, -0.011, 0.020, 0.030, 0.045])[index]) * west
        file = {"RAJ2000": ra, "DECJ2000": dec, "e1": e.real, "e2": e.imag}
        file |= {"weight": weight, "TOMOBIN": index + 1}
        theirs["z_bin"] = index
    elif survey == "des-y3":
        nz, index = distributions(4), rng.integers(-1, 4, N)
        m, response = np.array([-0.0063, -0.0198, -0.0241, -0.0369])[index], 0.8 - 0.05 * index
        e = (response + 0.01) * (1 + m) * west
        r11, r22 = response + rng.normal(0, 0.1, (2, N))
        file = {"ra": ra, "dec": dec, "e_1": e.real, "e_2": e.imag, "weight": weight}
        file |= {"R11": r11, "R22": r22, "R_sel": np.full(N, 0.01), "bhat": index}
        theirs.update({"z_bin": index, "m": m, "R_11": r11 + 0.01, "R_22": r22 + 0.01})
        theirs["R_12"] = theirs["R_21"] = 0.0
    else:
        nz, index = distributions(4), rng.integers(-1, 4, N)
        m, e_rms = rng.normal(-0.1, 0.03, N), rng.uniform(0.36, 0.42, N)
        # Sources are uniform up to both cuts, so their densities there are 1/0.7 and 1/1.
        m_selection = 0.01919 / 0.7 - 0.05854
        e = 2 * (1 - e_rms**2) * (1 + m) * (1 + m_selection) * shear
        file = {"i_ra": ra, "i_dec": dec, HSC + "e1": e.real, HSC + "e2": e.imag}
        derived = {"weight": weight, "rms_e": e_rms, "shear_bias_m": m}
        weight[:] = 1 / (e_rms**2 + (sigma_e := rng.uniform(0.05, 0.3, N)) ** 2)
        file |= {f"{HSC}derived_{key}": v for key, v in (derived | {"sigma_e": sigma_e}).items()}
        file |= {HSC + "resolution": rng.uniform(0.3, 1, N), "hsc_y3_zbin": index + 1}
        file |= {"i_apertureflux_10_mag": rng.uniform(24.5, 25.5, N), "b_mode_mask": z > 0.1}
        theirs["z_bin"] = np.where(z > 0.1, index, -1)
    theirs["e_1"], theirs["e_2"] = e.real, e.imag
    used = (theirs["z_bin"] >= 0) & (theirs["z_bin"] < len(nz)) if nz else np.ones(N, bool)
    return Table(file), nz, theirs[used], shear[used]


@pytest.mark.parametrize("survey", SURVEYS)
def test_presets_give_back_the_shear(tmp_path, survey):
    file, nz, theirs, shear = made_up(survey)
    file.write(tmp_path / "shapes.fits")
    sources = hl.read_sources(
        tmp_path / "shapes.fits", survey=survey, nz=nz, **AXIS.get(survey, {})
    )
    found = source_arrays(hl.read_sources(sources, survey=survey))
    ratio = (found.e1 + 1j * found.e2) / found.response / shear
    # HSC's selection bias is counted from a few hundred sources at the edges of the cuts.
    tolerance = 5e-3 if survey == "hsc-y3" else 1e-3
    assert np.average(ratio, weights=found.weight) == pytest.approx(1, abs=tolerance)
    assert np.abs(ratio.imag).max() < 1e-9
    assert nz is None or np.array_equal(found.z_bin, theirs["z_bin"])


def run_dsigma_script(survey, file, monkeypatch):
    """The table that dsigma's own script makes of the file. Its reads and writes are diverted."""
    name = "process_" + survey.replace("-", "_")
    script = pytest.importorskip(f"dsigma.scripts.{name}")
    redshifts = Table({"TOMOBIN": np.arange(1, 7), "z_spec": [1.0] * 6, "final_weight": [1.0] * 6})
    redshifts.update({key: np.ones(6) for key in ("Z_MID", "BIN1", "BIN2", "BIN3", "BIN4")})
    written = []

    def read(path):
        if path.startswith(("KiDZ", "nz")):
            return redshifts
        return file.copy() if path.startswith(("KiDS", "GAMA09H")) else file[:0].copy()

    with monkeypatch.context() as patch:
        patch.setattr(Table, "read", read)
        patch.setattr(Table, "write", lambda table, *_, **__: written.append(table))
        getattr(script, name)()
    return written[0]


@pytest.mark.parametrize("survey", SURVEYS)
def test_presets_match_dsigma(survey, monkeypatch):
    pytest.importorskip("dsigma", reason="dsigma is in the benchmark extra")
    from dsigma.precompute import precompute
    from dsigma.stacking import excess_surface_density

    file, nz, theirs, _ = made_up(survey)
    if survey in ("kids-legacy", "hsc-y3"):
        theirs = run_dsigma_script(survey, file, monkeypatch)
    table_n = nz and Table({"z": Z, "n": np.column_stack([t["n"] / t["n"].sum() for t in nz])})
    lens, edges = {"ra": [150.0], "dec": [0.0], "z": [0.2]}, np.array([0.2, 2.0]) * u.Mpc
    table_l = Table(lens | {"w_sys": [1.0]})
    precompute(table_l, theirs, edges, table_n=table_n, cosmology=DEFAULT_COSMOLOGY, comoving=False)
    expected = excess_surface_density(
        table_l,
        scalar_shear_response_correction="m" in theirs.colnames,
        matrix_shear_response_correction="R_11" in theirs.colnames,
        shear_responsivity_correction="e_rms" in theirs.colnames,
        selection_bias_correction="m_sel" in theirs.colnames,
    ).to_value(u.Msun / u.pc**2, cu.with_H0(DEFAULT_COSMOLOGY.H0))
    sources = hl.read_sources(file, survey=survey, nz=nz, **AXIS.get(survey, {}))
    found = hl.stack(Table(lens), sources, edges, comoving=False, min_dz=0)["delta_sigma"]
    assert found[0] == pytest.approx(expected[0], rel=5e-3)


def test_distributions_may_come_as_the_survey_publishes_them():
    file, nz, *_ = made_up("des-y3")
    published = Table({"Z_MID": Z} | {f"BIN{i + 1}": table["n"] for i, table in enumerate(nz)})
    found, expected = (
        hl.read_sources(file, survey="des-y3", nz=n).meta["nz"] for n in (published, nz)
    )
    assert found == expected and list(found) == ["0", "1", "2", "3"]


def test_a_preset_names_what_the_file_lacks():
    file, nz, *_ = made_up("des-y3")
    with pytest.raises(InputError, match="need nz"):
        hl.read_sources(file, survey="DES Y3")
    del file["R_sel"]
    with pytest.warns(HalolibWarning, match="lacks R_sel"):
        hl.read_sources(file, survey="DES Y3", nz=nz)
    del file["R22"]
    with pytest.raises(InputError, match="no column 'R22'"):
        hl.read_sources(file, survey="DES Y3", nz=nz)


def test_kids_in_its_ldac_layout_brings_its_own_distributions(tmp_path):
    header, objects = (
        fits.table_to_hdu(t) for t in (Table({"card": ["x"]}), made_up("kids-1000")[0])
    )
    header.name = "LDAC_IMHEAD"
    fits.HDUList([fits.PrimaryHDU(), header, objects]).writeto(tmp_path / "kids.cat")
    sources = hl.read_sources(tmp_path / "kids.cat", survey="kids-1000")
    found, photo_z = source_arrays(sources), np.round(sources["z"], 3)
    np.testing.assert_allclose(found.response[photo_z == 0.3], 1 - 0.009)
    assert (photo_z.min(), photo_z.max()) == pytest.approx((0.11, 1.2))
    # The bins' mean redshifts rise from 0.26 to 0.98 (Asgari et al. 2021).
    means = [z @ probability for z, probability in found.nz]
    assert means == pytest.approx([0.26, 0.40, 0.56, 0.79, 0.98], abs=0.015)
