"""Groups with known masses from five universes, observed and grouped in many ways.

Our three mocks are made from seeds, and SAGE is fetched. ECO's mocks must be in the folder that
HALOLIB_DATA names, as eco/eco_mocks.parquet: book/reference/estimators.md says where they are from.
"""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table, vstack
from scipy.spatial import KDTree

import halolib as hl
from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.sage import SAGE_BOX, SAGE_COSMOLOGY, sage_galaxies
from halolib.catalogues.sky import offset, unit_vectors
from halolib.cosmology import (
    C_LIGHT,
    DEFAULT_COSMOLOGY,
    angular_diameter_distance,
    comoving_distance,
)
from halolib.groups import true_hosts
from halolib.groups.estimators import estimator_inputs
from halolib.groups.features import COLUMNS, H
from halolib.halos import convert_mass
from halolib.published import from_paper, to_paper
from halolib.seeds import random_stream

#: Not a seed that the book or the tests use.
SEED = 1000
UNIVERSES = (*hl.mocks.MODELS, "sage", "eco")
#: The other boxes of ECO are never trained on.
ECO_TRAINING = (5001, 5002, 5003)
ECO = replace(hl.GAMA, name="ECO", footprint=hl.Footprint([(130.05, 237.45, -1, 49.85)]))
#: Each mock is seen to these r-band limits, over these fields and out to these redshifts.
DEPTHS = (
    (15.0, (0, 360, 0, 60), 0.08),
    (17.77, (120, 180, 0, 25), 0.22),
    (19.8, (129, 153, -2, 3), 0.55),
    (21.2, (0, 6, -2, 2), 0.4),
)
#: Each mock is also seen in this many fields of random size and depth, each under other rules.
VARIANTS = 40
#: The standard deviation, among those, of the natural logarithm of each rule.
SPREADS = {
    "stellar_scatter": 0.4,
    "cluster_slope": 0.2,
    "satellites": 0.2,
    "satellite_concentration": 0.3,
    "velocity_bias": 0.06,
}
_OBSERVED = ("ra", "dec", "z", "mag", "log_stellar_mass", "velocity_error")
_KNOWN = ("halo_id", "is_central", "log_m200c_true")


@dataclass(frozen=True)
class Cone:
    """Galaxies with their haloes, to observe `turns` times. A `benchmark` is scored as it is."""

    galaxies: Table
    survey: hl.Survey | None
    area: float
    cosmology: FLRW
    benchmark: bool = False
    trained_on: bool = True
    turns: int = 3


def eco_boxes(folder: Path) -> dict[int, Table]:
    """Each box of the ECO mocks at h = 0.7, with the ECO team's own groups."""
    mocks = Table.read(folder / "eco" / "eco_mocks.parquet")
    z = floats(mocks, "cz") / C_LIGHT
    log_m200m = from_paper(mocks["loghalom"], "log_mass", DEFAULT_COSMOLOGY)
    galaxies = Table(
        {
            "group_id": mocks["groupid"] + 1,
            "ra": mocks["ra"],
            "dec": mocks["dec"],
            "z": z,
            "mag": floats(mocks, "M_r") - ECO.absolute_magnitude(0, z, DEFAULT_COSMOLOGY),
            "log_stellar_mass": mocks["logmstar"],
            "halo_id": mocks["haloid"],
            "is_central": mocks["cs_flag"] == 1,
            "log_m200m_true": log_m200m,
            "log_m200c_true": convert_mass(log_m200m, z, DEFAULT_COSMOLOGY, "200m", "200c"),
        }
    )
    boxes = np.unique(mocks["box"]).tolist()
    return {box: hl.read_galaxies(galaxies[mocks["box"] == box]) for box in boxes}


def cones(universe: str) -> Iterator[Cone]:
    """One universe at several depths."""
    if universe == "eco":
        area = ECO.footprint.area
        for box, galaxies in eco_boxes(Path(os.environ["HALOLIB_DATA"])).items():
            trained_on = box in ECO_TRAINING
            survey = replace(ECO, mag_limit=17.77)
            yield Cone(galaxies, survey, area, DEFAULT_COSMOLOGY, True, trained_on)
            for limit in (17.77, 16.5, 15.5, 14.7) if trained_on else ():
                seen = galaxies[galaxies["mag"] < limit]
                seen.remove_column("group_id")
                yield Cone(seen, replace(ECO, mag_limit=limit), area, DEFAULT_COSMOLOGY)
    elif universe == "sage":
        area = 3 * np.degrees(SAGE_BOX / comoving_distance(0.07, SAGE_COSMOLOGY)) ** 2
        for lightest in (9.0, 8.5, 9.5, 10.0):
            galaxies = sage_galaxies(min_log_stellar_mass=lightest)
            # Each view of a halo is a halo of its own.
            galaxies["halo_id"] = galaxies["group_id"]
            galaxies.remove_column("group_id")
            yield Cone(galaxies, None, float(area), SAGE_COSMOLOGY, benchmark=lightest == 9)
    else:
        surveys = [hl.mocks.SELECTIONS["gama-like"]] + [
            replace(hl.GAMA, mag_limit=limit, footprint=hl.Footprint([field]), z_max=z_max)
            for limit, field, z_max in DEPTHS
        ]
        for number, survey in enumerate(surveys):
            cone = hl.mocks.light_cone(universe, survey, SEED + number)
            galaxies = cone.galaxies[[*_OBSERVED, *_KNOWN]]
            benchmark = survey.mag_limit in (19.2, 19.8)
            yield Cone(galaxies, survey, survey.footprint.area, cone.cosmology, benchmark)
        rng = random_stream(SEED, f"varying {universe}")
        for number in range(len(surveys), len(surveys) + VARIANTS):
            yield variant(hl.mocks.MODELS[universe], SEED + number, rng)


def variant(model: hl.mocks.Model, seed: int, rng: np.random.Generator) -> Cone:
    """A field of 25–400 deg² in a universe that is like the `model`.

    From a few fixed surveys the network would learn to tell which universe it is in, and so trust
    a cluster's richness too much. In a small field a cluster also raises the mean density against
    which it is judged.
    """
    rules = {name: getattr(model, name) * rng.lognormal(0, size) for name, size in SPREADS.items()}
    side = 5 * 4 ** rng.random()
    survey = replace(
        hl.GAMA,
        mag_limit=rng.uniform(17, 20.2),
        footprint=hl.Footprint([(0, side, -side / 2, side / 2)]),
        z_max=rng.uniform(0.07, 0.18),
    )
    cone = hl.mocks.light_cone(replace(model, **rules), survey, seed)
    galaxies = cone.galaxies[[*_OBSERVED, *_KNOWN]]
    return Cone(galaxies, survey, survey.footprint.area, cone.cosmology, turns=1)


def observed(cone: Cone, rng: np.random.Generator) -> Table:
    """The galaxies with errors and zero points of a random size, and up to a fifth missing.

    ECO's stellar masses and magnitudes are those of real galaxies, errors included, and get less.
    """
    size = 0.4 if cone.survey is not None and cone.survey.name == "ECO" else 1
    galaxies = cone.galaxies[rng.random(len(cone.galaxies)) < min(rng.uniform(0.8, 1.1), 1)]
    noise = rng.normal(size=(3, len(galaxies)))
    galaxies["log_stellar_mass"] += size * (rng.normal(0, 0.07) + rng.uniform(0, 0.2) * noise[0])
    error = 100 * rng.random() ** 2
    galaxies["z"] = np.abs(galaxies["z"] + error * noise[1] / C_LIGHT)
    before = floats(galaxies, "velocity_error", default=0)
    galaxies["velocity_error"] = np.hypot(before, error) + 1
    if rng.random() < 0.5:
        galaxies.remove_column("velocity_error")
    if "mag" in galaxies.colnames:
        galaxies["mag"] += size * (rng.normal(0, 0.1) + rng.uniform(0, 0.15) * noise[2])
    return hl.read_galaxies(galaxies, need_groups=False)


def measured(cone: Cone, galaxies: Table, kind: str, hosts: Array | None = None) -> Table:
    """The estimators' inputs at h = 0.7, with each group's truth, for a `kind` of membership.

    The truth is the group's entry in `hosts`; for a raw field, that of its central galaxy, since
    the heaviest may be far behind; and otherwise that of the heaviest.
    """
    groups = hl.measure_groups(galaxies, cone.cosmology, 1, cone.survey)
    table = Table(estimator_inputs(groups, H, COLUMNS))
    table["is_fragment"] = False
    if hosts is not None:
        log_mass = hosts[groups["group_id"] - 1]
    elif kind == "field":
        log_mass = galaxies["log_m200c_true"][groups["central_row"]]
    else:
        truth = true_hosts(galaxies, groups)
        log_mass, table["is_fragment"] = truth["log_m200c_true"], truth["is_fragment"]
    table["log_m200c_true"] = to_paper(log_mass, "log_mass", cone.cosmology, H)
    table["kind"], table["benchmark"], table["trained_on"] = kind, False, cone.trained_on
    return table


def grouped(galaxies: Table, ids: Array) -> Table:
    """A copy in which `ids` name the groups."""
    galaxies = galaxies.copy()
    galaxies["group_id"] = ids
    return galaxies


def with_loners(galaxies: Table, rng: np.random.Generator) -> Table:
    """A copy in which a few of the galaxies in no group are groups of one."""
    ids = np.ma.filled(galaxies["group_id"], -1).astype(np.int64)
    chosen = (ids < 0) & (rng.random(len(ids)) < 0.02)
    ids[chosen] = ids.max() + 1 + np.arange(chosen.sum())
    return grouped(galaxies, ids)


def in_haloes(galaxies: Table) -> Table:
    """True groups, with the galaxies that are seen alone in none."""
    _, halo, counts = np.unique(galaxies["halo_id"], return_inverse=True, return_counts=True)
    return grouped(galaxies, np.where(counts[halo] > 1, halo + 1, -1))


def cluster_centres(galaxies: Table, rng: np.random.Generator) -> Table:
    """Haloes that someone might point at, with errors in their positions and redshifts.

    All above 10^13.3 Msun are taken, and fewer and fewer below, so that no mass is a hard limit.
    """
    chance = 10 ** (1.5 * (floats(galaxies, "log_m200c_true") - 13.3))
    centrals = galaxies[galaxies["is_central"] & (rng.random(len(galaxies)) < chance)]
    noise = rng.normal(size=(3, len(centrals))) * rng.random()
    z = np.maximum(centrals["z"] + 200 / C_LIGHT * noise[0], 0.003)
    east, north = 0.1 * noise[1:] / angular_diameter_distance(z, DEFAULT_COSMOLOGY)
    ra, dec = offset(floats(centrals, "ra"), floats(centrals, "dec"), east, north)
    centres = Table({"group_id": np.arange(len(z)) + 1, "ra": ra, "dec": dec, "z": z})
    centres["log_m200c_true"] = centrals["log_m200c_true"]
    return centres


def raw_fields(cone: Cone, galaxies: Table, rng: np.random.Generator) -> Table:
    """Every redshift in a field of 0.5–4 Mpc about each cluster, taken as one group."""
    centres = cluster_centres(galaxies, rng)
    centres = centres[np.repeat(np.flatnonzero(centres["log_m200c_true"] > 13.5), 8)]
    chance = 0.12 * 10 ** (floats(centres, "log_m200c_true") - 14)
    centres = centres[rng.random(len(centres)) < chance]
    radius = 0.5 * 8 ** rng.random(len(centres))
    depth = 1500 * 10 ** rng.random(len(centres))
    angle = radius / angular_diameter_distance(centres["z"], cone.cosmology)
    tree = KDTree(unit_vectors(floats(galaxies, "ra"), floats(galaxies, "dec")))
    near = tree.query_ball_point(unit_vectors(centres["ra"], centres["dec"]), angle)
    field = np.repeat(np.arange(len(near)), [len(rows) for rows in near])
    rows = np.concatenate([[], *near]).astype(int)
    inside = C_LIGHT * np.abs(floats(galaxies, "z")[rows] - centres["z"][field]) < depth[field]
    if not inside.any():
        return Table()
    fields = hl.read_galaxies(grouped(galaxies[rows[inside]], field[inside] + 1))
    table = measured(cone, fields, "field")
    # Whoever weighs a field has seen that there is a cluster in the middle of it.
    return table[(table["n_core"] >= 8) & (table["log_m200c_true"] > 13)]


def rescaled(table: Table, rng: np.random.Generator) -> Table:
    """Rich groups at any mass from 10¹³ Msun up: gravity has no scale, so σ and R go as M^⅓.

    No cone holds many of the greatest clusters, or many small ones that are near and well sampled.
    Stars and light do have a scale, and are dropped, as are the surroundings.
    """
    rich = (table["n_core"] >= 15) & (table["log_m200c_true"] > 13.5) & ~table["is_fragment"]
    table = table[rich]
    step = rng.uniform(13, 15.4, len(table)) - table["log_m200c_true"]
    table["log_m200c_true"] += step
    for name in COLUMNS:
        if name.startswith(("sigma_", "r_", "r50")):
            table[name] *= 10 ** (step / 3)
        elif name not in ("n_members", "n_core", "z"):
            table[name] = np.nan
    table.replace_column("kind", np.full(len(table), "rescaled"))
    return table


def tables(cone: Cone, rng: np.random.Generator) -> Iterator[Table]:
    """One cone's groups: as it is if it is a benchmark, and then observed with errors."""
    own_groups = "group_id" in cone.galaxies.colnames
    if cone.benchmark:
        found = cone.galaxies
        if not own_groups:
            found = hl.find_groups(cone.galaxies, cone.area, cosmology=cone.cosmology)
        for kind, galaxies in (("found", found), ("true", in_haloes(cone.galaxies))):
            table = measured(cone, galaxies, kind)
            table["benchmark"] = True
            yield table[table["n_members"] > 1]
    for turn in range(cone.turns * (1 + own_groups) if cone.trained_on else 0):
        galaxies = observed(cone, rng)
        if cone.survey is not None and turn % 3 == 1:
            galaxies.remove_column("log_stellar_mass")
        if own_groups:
            found = galaxies
            sizes = np.bincount(found["group_id"])[found["group_id"]]
            found = grouped(found, np.where(sizes > 1, found["group_id"], -1))
        else:
            links = {"b0": rng.uniform(0.055, 0.1), "r0": rng.uniform(12, 36)}
            found = hl.find_groups(galaxies, cone.area, cosmology=cone.cosmology, **links)
        centres = cluster_centres(galaxies, rng)
        members = hl.find_members(
            galaxies, centres["group_id", "ra", "dec", "z"], cosmology=cone.cosmology
        )
        clusters = [
            measured(cone, members, "members", floats(centres, "log_m200c_true")),
            raw_fields(cone, galaxies, rng),
        ]
        true = measured(cone, with_loners(in_haloes(galaxies), rng), "true")
        yield measured(cone, with_loners(found, rng), "found")
        yield true
        yield from filter(len, clusters)
        yield from (rescaled(table, rng) for table in filter(len, [true, *clusters]))


def simulated_groups(universe: str, folder: Path) -> Table:
    """All of one universe's groups. They are kept in `folder`, and read from it if there."""
    path = folder / f"{universe}.fits"
    if not path.exists():
        rng = random_stream(SEED, f"observing {universe}")
        with warnings.catch_warnings():
            # The catalogues are imperfect on purpose.
            warnings.simplefilter("ignore", hl.HalolibWarning)
            parts = [table for cone in cones(universe) for table in tables(cone, rng)]
        folder.mkdir(parents=True, exist_ok=True)
        vstack(list(filter(len, parts))).write(path)
    table = Table.read(path, mask_invalid=False, character_as_bytes=False)
    return Table({name: np.asarray(c, c.dtype.newbyteorder("=")) for name, c in table.items()})
