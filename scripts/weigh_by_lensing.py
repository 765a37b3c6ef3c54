"""Test `log_m200c` against the KiDS profiles of GAMA's groups.

It writes data/estimator_lensing.ecsv, and trains nothing.
Each treatment of scatter and centres is first tried on mocks, where the
estimate is made unbiased by hand and so should come back with no offset and a slope of one. The
treatment that does best there is the one to quote on the sky.
"""

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table, join

import halolib as hl
from halolib.catalogues import floats, gama_galaxies
from halolib.catalogues.sky import separation, unit_vectors
from halolib.cosmology import angular_diameter_distance, cosmology_of
from halolib.paths import resource

HALO, PIVOT, SEED = hl.NFW("200c"), 13.7, 2000
TREATMENTS = ("plain", "scatter", "scatter, offsets")
#: A group counts as off-centre if its brightest galaxy is this many Mpc from its halo's centre.
OFF_CENTRE = 0.05


def mock_lenses(model: str, real: Table) -> Table:
    """A mock's found groups, binned and weighted as the `real` ones, with their true offsets."""
    sample = hl.samples.mock_sample(model, "gama2", SEED, found=True)
    sample.galaxies.remove_column("log_stellar_mass")  # GAMA's table has none
    groups = hl.estimate_masses(sample.groups(5))
    groups = groups[(groups["z"] > 0.02) & (floats(groups, "luminosity") > 0)]
    host = sample.haloes[groups["halo_id"] - 1]
    angle = separation(
        unit_vectors(floats(groups, "ra_brightest"), floats(groups, "dec_brightest")),
        unit_vectors(floats(host, "ra"), floats(host, "dec")),
    )
    groups["offset"] = angle * angular_diameter_distance(groups["z"], sample.cosmology)
    by_light, by_z = real[real.argsort("luminosity")], real[real.argsort("z")]
    rank = np.argsort(np.argsort(groups["luminosity"])) * len(real) // len(groups)
    groups["bin"] = by_light["bin"][rank]
    groups["weight"] = np.interp(floats(groups, "z"), floats(by_z, "z"), by_z["weight"])
    line = np.polyfit(groups["log_m200c"], groups["log_m200c_true"], 1, w=groups["weight"] ** 0.5)
    groups["log_x"] = np.polyval(line, groups["log_m200c"])
    return groups


def mock_profiles(lenses: Table, real: Table, cosmology: FLRW) -> Table:
    """The noiseless signal of each lens's host halo, at the radii and errors of the `real` one."""
    profiles, turn = real.copy(), (np.arange(32) + 0.5) * np.pi / 32
    for row in profiles:
        inside = lenses[lenses["bin"] == row["bin"]]
        offset, log_mass, z = (
            floats(inside, k)[:, None] for k in ("offset", "log_m200c_true", "z")
        )
        # Each point of the ring as seen from the halo, and its shear turned to the lens's tangent.
        along, across = row["r"] - offset * np.cos(turn), offset * np.sin(turn)
        signal = HALO.excess_surface_density(np.hypot(along, across), log_mass, z, cosmology).value
        tangential = np.mean(signal * np.cos(2 * np.arctan2(across, along)), axis=1)
        row["delta_sigma"] = np.average(tangential, weights=inside["weight"])
    profiles.remove_columns(["r_min", "r_max"])
    return profiles


def fitted(lenses: Table, profiles: Table, offsets: dict, two_halo: bool, **labels: str) -> list:
    """The offset of lensing mass from `log_x`, and its slope, by each treatment."""
    likelihood = hl.ProfileLikelihood(lenses, profiles, HALO, cosmology_of(lenses), two_halo)
    width = np.ma.median(lenses["log_m200c_hi"] - lenses["log_m200c_lo"]) / 2
    rows = []
    for treatment in TREATMENTS:
        options = {
            "mass_scatter": float(width) if "scatter" in treatment else 0.0,
            "fixed": offsets if "offsets" in treatment else None,
        }
        level = likelihood.fit(hl.PowerLaw(log_x=PIVOT).fixing(log_x=1), **options)
        sloped = likelihood.fit(hl.PowerLaw(log_x=PIVOT), **options)
        numbers = {
            "offset": level.values["log_mass"] - PIVOT,
            "offset_error": level.errors["log_mass"],
            "slope": sloped.values["log_x"],
            "slope_error": sloped.errors["log_x"],
            "chi2": sloped.chi2,
            "dof": sloped.dof,
        }
        rows.append(
            labels | {"treatment": treatment} | {k: round(v, 3) for k, v in numbers.items()}
        )
    return rows


def main() -> None:
    """The mocks, and then the sky."""
    profiles = hl.samples.gama_kids_profiles("luminosity")
    real = hl.samples.gama_kids_lenses("luminosity")
    mocks = {model: mock_lenses(model, real) for model in hl.mocks.MODELS}
    apart = np.concatenate([floats(lenses, "offset") for lenses in mocks.values()])
    offsets = {
        "offset_share": round(float(np.mean(apart > OFF_CENTRE)), 3),
        # The median of a Gaussian's radius in two dimensions is 1.177 times its width.
        "offset_width": round(float(np.median(apart[apart > OFF_CENTRE]) / 1.177), 3),
    }
    rows = []
    for model, lenses in mocks.items():
        signal = mock_profiles(lenses, profiles, cosmology_of(lenses))
        rows += fitted(lenses, signal, offsets, False, data=model, bins="luminosity")
    miss = {
        treatment: np.mean([row["offset"] ** 2 for row in rows if row["treatment"] == treatment])
        for treatment in TREATMENTS
    }
    chosen = min(TREATMENTS, key=lambda treatment: miss[treatment])

    cosmology = cosmology_of(profiles)
    masses = hl.estimate_masses(hl.measure_groups(gama_galaxies(), cosmology, 5, "gama"))
    masses["log_x"] = masses["log_m200c"]
    masses = masses["group_id", "log_x", "log_m200c_lo", "log_m200c_hi"]
    masses.meta.clear()
    for by in ("luminosity", "dynamical_mass"):
        lenses = join(hl.samples.gama_kids_lenses(by, cosmology), masses, "group_id")
        profiles = hl.samples.gama_kids_profiles(by)
        rows += fitted(lenses, profiles, offsets, True, data="kids", bins=by)
    table = Table(rows)
    table.meta = {"source": "scripts/weigh_by_lensing.py", "chosen": chosen, **offsets}
    hl.write_table(table, resource("data", "estimator_lensing.ecsv"))
    table.pprint_all()


if __name__ == "__main__":
    main()
