from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

import halolib as hl
from halolib.catalogues.columns import floats
from halolib.cosmology import G
from halolib.errors import HalolibWarning, InputError
from halolib.groups.estimators import van_kempen
from halolib.groups.han import han_relations
from tests.groups.test_properties import members, without

MASSES = ["log_m200c_virial", "log_m200c_calibrated", "log_m200c_top3", "log_m200m_luminosity"]


def at_h(h, **columns):
    return Table(columns, meta={"cosmology": FlatLambdaCDM(100 * h, 0.3)})


def test_calibrated_virial_masses_have_the_papers_values():
    masses = hl.estimate_masses(Table({"sigma_v": [100, 200, 400], "r_max": [0.1, 0.2, 1]}))
    assert np.allclose(masses["log_m200c_calibrated"], [12.28, 12.67, 13.79], atol=0.005)
    assert masses["log_m200c_top3"].mask.all()


def test_above_both_limits_the_mass_is_the_plain_virial_one():
    masses = hl.estimate_masses(Table({"sigma_v": [400], "r_max": [1.0]}))
    for name in MASSES[:2]:
        assert masses[name][0] == pytest.approx(np.log10(5 / 3 * 400**2 / 4.30092e-9))


def test_top3_masses_have_the_papers_values():
    masses = hl.estimate_masses(Table({"log_top3_stellar_mass": [10.0, 11, 12]}))
    assert np.allclose(masses["log_m200c_top3"], [12.104, 12.935, 14.071], atol=0.0006)


def test_the_appendix_gamma_is_selectable():
    groups = Table({"log_top3_stellar_mass": [9.0, 10.1, 11, 12]})
    appendix = hl.estimate_masses(groups, van_kempen("top3_appendix"))["log_m200c_top3"]
    difference = np.abs(appendix - hl.estimate_masses(groups)["log_m200c_top3"])
    assert difference[0] == pytest.approx(0.06, abs=0.01)
    assert np.all(difference[1:] < 0.02)


def test_beta_rules_at_high_mass():
    log_mass = van_kempen("top3").predict(Table({"log_top3_stellar_mass": [13.0, 14]}))["log_mass"]
    assert np.diff(log_mass)[0] == pytest.approx(1 + 0.249, abs=0.005)


def test_the_papers_examples_at_h_067():
    groups = at_h(0.67, sigma_v=[90.0, 300], r_max=[0.1, 0.38], log_top3_stellar_mass=[9.5, 11.5])
    groups.meta["stellar_masses"] = "simulated"
    for name, change in (("calibrated", {"r_lim": 0.386}), ("top3", {"log_m_a": 10.502})):
        published = van_kempen(name)
        by_hand = replace(published, h=0.67, values=published.values | change)
        ours, theirs = (c.predict(groups)["log_mass"] for c in (published, by_hand))
        assert np.allclose(ours, theirs, atol=5e-4)


@settings(max_examples=5)
@given(st.floats(0.5, 1.0))
def test_the_same_group_has_the_same_mass_times_h(h):
    def masses(h):
        galaxies = members()
        galaxies["log_stellar_mass"] -= 2 * np.log10(h / 0.7)
        cosmology = FlatLambdaCDM(100 * h, 0.3)
        groups = hl.estimate_masses(hl.measure_groups(galaxies, cosmology, survey="gama"))
        columns = [groups[name] for name in [*MASSES, "log_mass_guess", "log_m200c"]]
        columns.append(groups["log_mass_dynamical"])
        relations = [*han_relations(cosmology).values(), *han_relations().values()]
        return np.array(columns + [r.log_m200m(groups) for r in relations]) + np.log10(h)

    assert np.allclose(masses(h), masses(0.7), atol=1e-6)


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet", "csv"])
def test_the_cosmology_survives_a_file(tmp_path, suffix):
    groups = hl.measure_groups(members(), FlatLambdaCDM(100, 0.25), survey="gama")
    hl.write_table(groups, tmp_path / f"groups.{suffix}")
    path = tmp_path / f"groups.{suffix}"
    again = hl.estimate_masses(path if suffix == "csv" else Table.read(path))
    for name in [*MASSES, "log_m200c"]:
        assert np.allclose(again[name], hl.estimate_masses(groups)[name])


def test_degenerate_groups_are_floored_flagged_or_masked():
    groups = Table(
        {
            "sigma_v": [0, 0.5, 200, 200, 200, 200],
            "r_max": [0.2, 0.2, 0.002, 0, 0.2, 0.2],
            "z": [0.05] * 5 + [0.2],
        }
    )
    masses = hl.estimate_masses(groups)
    assert masses["log_m200c_calibrated"][0] == masses["log_m200c_calibrated"][1]
    assert masses["log_m200c_virial"][0] == pytest.approx(np.log10(5 / 3 * 0.2 / G))
    assert np.flatnonzero(masses["log_m200c_calibrated"].mask).tolist() == [3]
    expected = [
        "sigma_floor",
        "sigma_floor",
        "tiny_radius",
        "tiny_radius",
        "",
        "calibrated_extrapolated",
    ]
    assert masses["flags"].tolist() == expected


def test_a_member_without_a_stellar_mass_is_flagged():
    masses = hl.estimate_masses(hl.measure_groups(without(members(), "log_stellar_mass", [0])))
    assert ["missing_stellar_mass" in flags for flags in masses["flags"]] == [True, False, False]
    assert np.isfinite(floats(masses, "log_m200c_top3", default=np.nan)).all()


def test_intervals_hold_the_mass_and_narrow_for_rich_groups():
    masses = hl.estimate_masses(hl.measure_groups(members([3, 30]), survey="gama"))
    for name in MASSES:
        assert np.all((masses[f"{name}_lo"] < masses[name]) & (masses[name] < masses[f"{name}_hi"]))
    for name in MASSES[:3]:
        poor, rich = masses[f"{name}_hi"] - masses[f"{name}_lo"]
        assert poor > rich


def test_a_bare_table_takes_the_cosmology_it_is_given():
    columns = {"sigma_v": [100.0, -999], "r_max": [0.1, 0.1], "log_top3_stellar_mass": [99, 11.0]}
    masses = hl.estimate_masses(Table(columns), cosmology=FlatLambdaCDM(100, 0.3))
    expected = hl.estimate_masses(at_h(1, **columns))
    assert masses["log_m200c_calibrated"].tolist() == [expected["log_m200c_calibrated"][0], None]
    assert masses["log_m200c_top3"].tolist() == [None, expected["log_m200c_top3"][1]]
    with pytest.raises(InputError, match="measured at h = 1"):
        hl.estimate_masses(masses, cosmology=FlatLambdaCDM(70, 0.3))
    with pytest.raises(InputError, match="kpc"):
        hl.estimate_masses(Table({"sigma_v": [100, 200], "r_max": [300, 400]}))


def test_a_dispersion_alone_gives_a_mass_and_the_rest_say_what_they_lack():
    table = Table({"disp": [150, 300, 600, 1000, -999]})
    masses = hl.estimate_masses(table, columns={"sigma_v": "disp"})
    assert np.all(np.diff(masses["log_m200c"][:4]) > 0.3)
    assert masses["log_m200c"].mask.tolist() == [False] * 4 + [True]
    # Munari et al. (2013) give 14.96 for 1,000 km/s.
    assert masses["log_m200c_lo"][3] < 14.96 < masses["log_m200c_hi"][3]
    assert masses.meta["lacking"]["log_m200c_calibrated"] == "r_max"
    assert "log_top3_stellar_mass" in masses["log_m200c_top3"].description
    with pytest.raises(InputError, match="logarithm"):
        hl.estimate_masses(Table({"sigma_v": [2.4, 2.9]}))
    with pytest.raises(InputError, match="membership"):
        hl.estimate_masses(masses, membership="fof")


def test_the_recommended_mass_converts():
    groups = hl.measure_groups(members())
    masses = hl.estimate_masses(groups, definitions=["200m", "500c", "vir"])
    order = [masses[f"log_m{definition}"] for definition in ("500c", "200c", "vir", "200m")]
    assert np.all(np.diff(order, axis=0) > 0)
    assert np.allclose(10 ** (masses["log_m500c"] - masses["log_m200c"]), 0.7, atol=0.04)
    assert "log_m500c" not in hl.estimate_masses(masses).colnames


def test_large_errors_and_small_redshifts_are_flagged():
    groups = Table({"sigma_v": [100] * 3, "sigma_v_corrected": [95, 60, 95]})
    groups["z"] = [0.05, 0.05, 0.003]
    assert hl.estimate_masses(groups)["flags"].tolist() == ["", "velocity_errors", "nearby"]


def test_galaxies_are_not_taken_for_groups():
    with pytest.raises(InputError, match="measure_groups"):
        hl.estimate_masses(members())


def test_han_relations_as_printed():
    relations = han_relations(FlatLambdaCDM(100, 0.3))
    groups = Table(
        {
            "luminosity": [2e12, 2e12],
            "sigma_v_corrected": [50, 0],
            "z": [0.2, 0.2],
            "log_mass_dynamical": [15, 15],
            "log_mass_luminosity": [13, 13],
        }
    )
    assert len(relations) == 11
    expected = {
        "luminosity": 13.48 - 0.08 + 1.09,
        "dispersion": 13.67 - 0.21 - 2.17,
        "luminosity_dispersion_redshift": 14.08 + 0.80 - 1.34 - 5.61 * np.log10(1.2),
        "dynamical_mass": 15 - 0.76 - 0.27,
        "luminosity_mass": 13 - 0.35,
        "luminosity_mass_ratio": 13 - 0.37,
    }
    for name, log_mass in expected.items():
        assert relations[name].log_m200m(groups)[0] == pytest.approx(log_mass)
    assert relations["luminosity"].log_m200m(groups, corrected=False)[0] == pytest.approx(14.56)
    assert np.isnan(relations["dispersion"].log_m200m(groups)[1])
    assert relations["luminosity_dispersion_redshift"].correlations[3, 0] == -0.91


def test_a_quasar_among_the_members_is_never_silent():
    galaxies = members([4, 30])
    for group in np.unique(galaxies["group_id"]):
        galaxies["z"][np.flatnonzero(galaxies["group_id"] == group)[0]] = 2.3
    with pytest.warns(HalolibWarning, match="get no mass"):
        masses = hl.estimate_masses(hl.measure_groups(galaxies))
    masses.sort("n_members")
    assert [flags.split()[0] for flags in masses["flags"]] == ["unbound", "interlopers"]
    assert masses["log_m200c"].mask.tolist() == [True, False]


def test_galaxies_that_cannot_be_one_halo_get_no_mass():
    galaxies = Table({"group_id": np.repeat([1, 2, 9999], 3), "dec": np.tile([0, 0.02, 0.03], 3)})
    galaxies["ra"] = [10, 10, 10, 20, 20, 20, 30, 35, 40]
    galaxies["z"] = [0.05, 0.051, 0.0505, 0.05, 0.09, 0.0505, 0.05, 0.051, 0.0505]
    galaxies["log_stellar_mass"] = 10.5
    with pytest.warns(HalolibWarning, match="beginning with 2, 9999"):
        masses = hl.estimate_masses(hl.measure_groups(galaxies))
    assert masses["flags"].tolist() == ["", "unbound", "unbound"]
    for name in ("log_m200c", "log_m200c_calibrated", "log_m200c_top3_hi", "log_mass_dynamical"):
        assert masses[name].mask.tolist() == [False, True, True]
