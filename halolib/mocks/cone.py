"""A mock universe as a survey sees it, and as it really is."""

from dataclasses import dataclass, replace
from typing import TypeVar

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_galaxies
from halolib.catalogues.sky import offset
from halolib.cosmology import (
    C_LIGHT,
    angular_diameter_distance,
    comoving_distance,
    comoving_volume,
    redshift_at_distance,
)
from halolib.errors import InputError
from halolib.groups.survey import GAMA, Survey
from halolib.halos import convert_mass
from halolib.mocks.galaxies import Columns, lightest_visible, orbits, populate
from halolib.mocks.structure import MASS_STEP, CosmicWeb, Shell, mass_bins, shells
from halolib.mocks.universes import BANDS, MODELS, SELECTIONS, Model
from halolib.paths import cached
from halolib.progress import progress_bar

#: A cone lists every halo above this log M200m, whether or not a galaxy of it is seen.
COMPLETE_ABOVE = 11.9
Z_MIN = 0.003
MAX_VOLUME = 3e9  # Mpc³, over ten times GAMA's
_SHELL = 40.0  # Mpc
_BEYOND = 0.01  # haloes this far past the survey's last redshift can scatter galaxies into it

T = TypeVar("T")


@dataclass(frozen=True)
class LightCone:
    """A simulated survey.

    Attributes
    ----------
    galaxies
        Those that the survey detects. `group_id` is true membership: the `halo_id`, or 0 for a
        galaxy seen alone. `mag` is in the survey's band, and `mag_r`, `mag_i`, `mag_Z` in each.
    haloes
        Every halo above `COMPLETE_ABOVE`, and the lighter ones with a detected galaxy. Row i has
        `halo_id` i + 1. `z` is cosmological, and reaches a little past the survey's limit.
        `n_members` counts detected galaxies; `log_central_stellar_mass` is known for all.
    """

    galaxies: Table
    haloes: Table
    survey: Survey
    cosmology: FLRW

    def __repr__(self) -> str:
        counts = f"{len(self.galaxies):,} galaxies, {len(self.haloes):,} haloes"
        return f"<LightCone: {self.survey.name}, {counts}>"


def _named(choice: T | str, known: dict[str, T], kind: str) -> T:
    if not isinstance(choice, str):
        return choice
    if choice.lower() not in known:
        raise InputError(f"There is no {kind} {choice!r}. Choose from {', '.join(known)}.")
    return known[choice.lower()]


def light_cone(
    model: Model | str = "alder",
    selection: Survey | str = "gama2",
    seed: int = 0,
    footprint: Footprint | None = None,
) -> LightCone:
    """Simulate a survey, or read it from the cache.

    Parameters
    ----------
    model : Model or str
        The universe, or its name in `MODELS`.
    selection : Survey or str
        A survey in the band r, i or Z, or its name in `SELECTIONS`.
    seed : int
        Fixes the cosmic web, the haloes and their galaxies.
    footprint : Footprint, optional
        Replaces the survey's fields.

    Returns
    -------
    LightCone

    Examples
    --------
    >>> cone = light_cone("alder", "gama-like", footprint=Footprint([(0, 5, 0, 5)]))
    >>> bool(cone.galaxies["mag"].max() < cone.survey.mag_limit)
    True
    """
    model, survey = _named(model, MODELS, "model"), _named(selection, SELECTIONS, "selection")
    survey = replace(survey, footprint=footprint or survey.fields)
    if survey.band not in BANDS:
        raise InputError(f"The mocks have the bands {', '.join(BANDS)}, not {survey.band!r}.")
    volume = survey.sky_fraction * comoving_volume(survey.z_max, model.cosmology)
    if volume > MAX_VOLUME:
        raise InputError(
            f"This cone would hold {volume:.2g} Mpc³ and the limit is {MAX_VOLUME:.2g}. "
            "Make it in pieces, each with its own footprint and seed."
        )
    return LightCone(*_tables(model, survey, seed), survey, model.cosmology)


@cached
def _tables(model: Model, survey: Survey, seed: int) -> tuple[Table, Table]:
    # The name enters the seed so that two models do not share one cosmic web.
    rng = np.random.default_rng([seed, *model.name.encode()])
    cosmology, web = model.cosmology, CosmicWeb(model, rng)
    end = float(comoving_distance(survey.z_max + _BEYOND, cosmology))
    pieces = [
        _shell(web, survey, Footprint([box]), shell, rng)
        for shell in progress_bar("Simulating", shells(model, end, int(end / _SHELL) + 1))
        for box in survey.fields.boxes
    ]
    first_rows = np.cumsum([0] + [len(haloes["z"]) for haloes, _ in pieces[:-1]])
    for first, (_, members) in zip(first_rows, pieces, strict=True):
        members["host"] += first
    haloes, members = (
        {name: np.concatenate([piece[name] for piece in side]) for name in side[0]}
        for side in zip(*pieces, strict=True)
    )
    haloes["log_m200c"] = convert_mass(haloes["log_m200m"], haloes["z"], cosmology, "200m", "200c")
    galaxies = _observe(model, survey, haloes, members, rng)
    n_members = np.bincount(galaxies["halo_id"] - 1, minlength=len(haloes["z"]))
    galaxies["group_id"] = galaxies["halo_id"] * (n_members[galaxies["halo_id"] - 1] > 1)

    del haloes["velocity"]
    table = Table(
        {"halo_id": np.arange(len(n_members)) + 1, **haloes, "n_members": n_members},
        units={"ra": u.deg, "dec": u.deg},
        meta={"provenance": "simulated"},
        copy=False,
    )
    return read_galaxies(Table(galaxies, meta={"provenance": "simulated"}, copy=False)), table


def _shell(
    web: CosmicWeb,
    survey: Survey,
    field: Footprint,
    shell: Shell,
    rng: np.random.Generator,
) -> tuple[Columns, Columns]:
    """The haloes of one field of a `shell`, and their galaxies above the flux limit."""
    model, cosmology = web.model, web.model.cosmology
    nearest = max(float(redshift_at_distance(shell.near, cosmology)), Z_MIN)
    limit = float(survey.absolute_magnitude(survey.mag_limit, nearest, cosmology))
    lightest = lightest_visible(model, survey.band, limit)
    haloes = web.haloes(field, shell, min(lightest, COMPLETE_ABOVE), rng)
    members = populate(model, haloes["log_m200m"], lightest, rng)
    haloes["log_central_stellar_mass"] = members["log_stellar_mass"][members["is_central"]]

    dimming = -survey.absolute_magnitude(0, haloes["z"], cosmology)[members["host"]]
    for band in BANDS:
        members[f"mag_{band}"] = members.pop(f"M_{band}") + dimming
    seen = members[f"mag_{survey.band}"] < survey.mag_limit
    members = {name: values[seen] for name, values in members.items()}
    kept = haloes["log_m200m"] > COMPLETE_ABOVE
    kept[members["host"]] = True
    members["host"] = (np.cumsum(kept) - 1)[members["host"]]
    return {name: values[kept] for name, values in haloes.items()}, members


def _observe(
    model: Model, survey: Survey, haloes: Columns, members: Columns, rng: np.random.Generator
) -> Columns:
    """Put galaxies on their orbits, measure their redshifts, and keep those inside the survey."""
    row = members.pop("host")
    host = {name: values[row] for name, values in haloes.items()}
    across, velocity = orbits(model, host["log_m200m"], host["z"], members["is_central"], rng)
    angles = across / angular_diameter_distance(host["z"], model.cosmology)
    ra, dec = offset(host["ra"], host["dec"], *angles)
    error = rng.lognormal(np.log(30), 0.35, len(row))  # km/s, as in GAMA
    velocity += host["velocity"] + error * rng.normal(size=len(row))
    z = (1 + host["z"]) * (1 + velocity / C_LIGHT) - 1
    columns = {
        "ra": ra,
        "dec": dec,
        "z": z,
        "mag": members[f"mag_{survey.band}"],
        "velocity_error": error,
        **members,
        "halo_id": row + 1,
        "log_m200c_true": host["log_m200c"],
        "log_m200m_true": host["log_m200m"],
    }
    inside = survey.fields.contains(ra, dec) & (z > Z_MIN) & (z < survey.z_max)
    return {name: values[inside] for name, values in columns.items()}


def halo_census(
    model: Model | str = "alder",
    *,
    volume: float = 8e6,
    absolute_limit: float = -13.0,
    z: float = 0.0,
    seed: int = 0,
) -> Table:
    """Every halo above 10¹¹ Msun in a volume, with no flux limit and no positions.

    Parameters
    ----------
    model : Model or str
        The universe, or its name in `MODELS`.
    volume : float
        In comoving Mpc³.
    absolute_limit : float
        Galaxies whose M_r − 5 log h is brighter than this are counted, as in Han's Appendix B.3.
    z : float
        The redshift of the mass function.
    seed : int

    Returns
    -------
    Table
        ``log_m200m``, ``log_m200c`` and ``log_central_stellar_mass`` (log Msun), and the number
        ``n_absolute`` and the ``luminosity`` (Lsun) of the galaxies that are counted.
    """
    model, rng = _named(model, MODELS, "model"), np.random.default_rng(seed)
    masses = mass_bins(11 + MASS_STEP / 2)
    masses = np.repeat(masses, rng.poisson(model.mass_function(masses, z) * MASS_STEP * volume))
    masses += MASS_STEP * (rng.random(len(masses)) - 0.5)
    limit = absolute_limit + 5 * np.log10(model.h)
    galaxies = populate(model, masses, lightest_visible(model, "r", limit), rng)
    counted = galaxies["M_r"] < limit
    host, light = galaxies["host"][counted], 10 ** (-0.4 * (galaxies["M_r"][counted] - GAMA.sun))
    return Table(
        {
            "log_m200m": masses,
            "log_m200c": convert_mass(masses, z, model.cosmology, "200m", "200c"),
            "n_absolute": np.bincount(host, minlength=len(masses)),
            "luminosity": np.bincount(host, light, len(masses)) * u.Lsun,
            "log_central_stellar_mass": galaxies["log_stellar_mass"][galaxies["is_central"]],
        }
    )
