"""How a finder cuts up clusters in ECO and in our mocks, and how pure `find_members` is."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table

import halolib as hl
from benchmarks.validation import row
from halolib import mocks
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY
from halolib.published import from_paper

ECO = hl.Footprint([(130.05, 237.45, -1, 49.85)])


def pieces(halo: np.ndarray, log_m200m: np.ndarray, group: np.ndarray) -> list[tuple]:
    """For each halo above 10¹⁴ Msun: galaxies, the share in one group, and groups of 3 or more."""
    sizes, found = np.bincount(group), []
    for host in np.unique(halo[log_m200m > 14]):
        own = group[halo == host]
        names, counts = np.unique(own[own > 0], return_counts=True)
        found.append((len(own), counts.max(initial=1) / len(own), np.sum(sizes[names] >= 3)))
    return found


def described(name: str, found: list[tuple]) -> dict[str, str]:
    galaxies, share, groups = np.mean(found, axis=0)
    measured = (
        f"{len(found)} haloes of {galaxies:.0f} galaxies: {share:.0%} in the largest group, "
        f"{groups:.1f} groups each"
    )
    return row(f"clusters in pieces: {name}", measured, "alike in ECO and the mocks")


def linked(galaxies: Table, area: float) -> np.ndarray:
    return np.asarray(hl.find_groups(galaxies["ra", "dec", "z"], area)["group_id"].filled(0))


def measure() -> Iterator[dict[str, str]]:
    # A cone with about ECO's area, depth and density of galaxies.
    survey = replace(hl.GAMA, footprint=ECO, mag_limit=17.7, z_max=7000 / C_LIGHT)
    for name in mocks.MODELS:
        found = []
        for seed in range(6):
            cone = mocks.light_cone(name, survey, seed)
            galaxies = cone.galaxies[cone.galaxies["z"] > 3000 / C_LIGHT]
            absolute = survey.absolute_magnitude(galaxies["mag"], galaxies["z"], cone.cosmology)
            galaxies = galaxies[absolute < -17]
            halo, log_mass = (np.asarray(galaxies[c]) for c in ("halo_id", "log_m200m_true"))
            found += pieces(halo, log_mass, linked(galaxies, ECO.area))
        yield described(f"{name.title()}, our finder", found)

    path = Path(os.environ.get("HALOLIB_DATA", ""), "eco", "eco_mocks.parquet")
    if not path.is_file():
        yield row("clusters in pieces: ECO", "not run", "eco/eco_mocks.parquet in HALOLIB_DATA")
        return
    eco = Table.read(path)
    eco["z"] = eco["cz"] / C_LIGHT
    ours, theirs, right, chosen, true = [], [], 0, 0, 0
    for box in eco.group_by("box").groups:
        halo = np.asarray(box["haloid"])
        log_mass = from_paper(box["loghalom"], "log_mass", DEFAULT_COSMOLOGY)
        ours += pieces(halo, log_mass, linked(box, ECO.area))
        theirs += pieces(halo, log_mass, np.asarray(box["groupid"]) + 1)
        heavy = box[box["loghalom"] > 13.3]
        centres = heavy[heavy["cs_flag"] == 1]["ra", "dec", "z", "haloid"]
        members = hl.find_members(
            box["ra", "dec", "z"], centres, centre_columns={"group_id": "haloid"}
        )
        right += np.sum(members["group_id"].filled(0) == halo)
        chosen += members["group_id"].count()
        true += np.isin(halo, centres["haloid"]).sum()
    yield described("ECO, our finder", ours)
    yield described("ECO, its own finder", theirs)
    measured = f"{right / chosen:.0%} are in the halo, and are {right / true:.0%} of its galaxies"
    yield row("find_members, on ECO's haloes above loghalom 13.3", measured, "most of each")
