"""Galaxies in groups, with all that a chapter needs to know about where they came from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table

from halolib.catalogues.columns import floats
from halolib.catalogues.fallback import gama_or_mock
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.gama import gama_galaxies
from halolib.catalogues.readers import read_galaxies
from halolib.catalogues.resolve import RESOLVE_FOOTPRINT, resolve_galaxies
from halolib.catalogues.sage import SAGE_COSMOLOGY, sage_galaxies
from halolib.catalogues.sgp import SGP_FOOTPRINT, sgp_galaxies
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.groups import find_groups
from halolib.groups.properties import measure_groups
from halolib.groups.schema import log10, masked
from halolib.groups.survey import GAMA, Survey, as_survey
from halolib.groups.training import true_hosts
from halolib.halos import convert_mass
from halolib.mocks import MODELS, Model, light_cone
from halolib.paths import cached

TRUTH = {"200c": "log_m200c_true", "200m": "log_m200m_true"}
_LINEAR = {"m200c_true": TRUTH["200c"], "m200m_true": TRUTH["200m"], "mstar": "log_stellar_mass"}
#: The part of the SGP field that GAMA observed more deeply.
G23 = Footprint([(340, 351, -35, -30)])


@dataclass(frozen=True)
class Sample:
    """A catalogue of galaxies with a `group_id`.

    Attributes
    ----------
    label : str
        Its name, for a caption.
    provenance : str
        "observed" or "simulated".
    galaxies : Table
        As `read_galaxies` gives them.
    survey : Survey or None
        None where there is no single flux limit.
    cosmology : astropy cosmology
    haloes : Table or None
        A mock's `LightCone.haloes`.
    footprint : Footprint or None
        The fields, where they are known.
    """

    label: str
    provenance: str
    galaxies: Table
    survey: Survey | None
    cosmology: FLRW
    haloes: Table | None = None
    footprint: Footprint | None = None

    def __post_init__(self) -> None:
        if self.survey is not None and self.survey.footprint is not None:
            object.__setattr__(self, "footprint", self.survey.footprint)

    def __repr__(self) -> str:
        return f"<Sample: {self.label}, {len(self.galaxies):,} {self.provenance} galaxies>"

    def groups(self, min_members: int = 3) -> Table:
        """Measure the groups.

        Parameters
        ----------
        min_members : int
            The fewest galaxies that make a group.

        Returns
        -------
        Table
            That of `measure_groups`. In a simulation it also has the ``halo_id`` and the true
            masses (log Msun) of the halo that holds each group's heaviest member, or its
            brightest if there are no stellar masses.
        """
        groups = measure_groups(self.galaxies, self.cosmology, min_members, self.survey)
        known = [name for name in ("halo_id", *TRUTH.values()) if name in self.galaxies.colnames]
        if known:
            galaxies = Table(self.galaxies, copy=False)
            if "halo_id" not in known:
                galaxies["halo_id"] = galaxies["group_id"]
            hosts = true_hosts(galaxies, groups)
            groups.update({name: hosts[name] for name in known})
        return groups


def mock_sample(
    model: Model | str = "alder",
    selection: Survey | str = "gama2",
    seed: int = 0,
    footprint: Footprint | None = None,
    *,
    found: bool = False,
) -> Sample:
    """A simulated survey, with its groups.

    Parameters
    ----------
    model, selection, seed, footprint
        As for `mocks.light_cone`.
    found : bool
        Whether the groups are those of `find_groups`, and not the true ones.

    Returns
    -------
    Sample
    """
    cone = light_cone(model, selection, seed, footprint)
    if found:
        cone.galaxies["group_id"] = _found_in_mock(model, cone.survey, seed)
    name = model.lower() if isinstance(model, str) else model.name
    label = f"{name.capitalize()} mock ({cone.survey.name}, {'found' if found else 'true'} groups)"
    return Sample(label, "simulated", cone.galaxies, cone.survey, cone.cosmology, cone.haloes)


@cached
def _found_in_mock(model: Model | str, survey: Survey, seed: int) -> MaskedColumn:
    cone = light_cone(model, survey, seed)
    return find_groups(cone.galaxies, survey, cosmology=cone.cosmology)["group_id"]


def galaxy_sample(
    catalogue: str | Path = "auto",
    *,
    columns: dict[str, str] | None = None,
    seed: int = 0,
    selection: Survey | str | Mapping[str, Any] | None = None,
    cosmology: FLRW = DEFAULT_COSMOLOGY,
    footprint: Footprint | None = None,
    table: str | int | None = None,
    missing: Any = (),
) -> Sample:
    """Load a catalogue of galaxies in groups, by its name or its path.

    Parameters
    ----------
    catalogue : str or Path
        - "gama": G3C v10, in all four fields.
        - "mock": the first model with friends-of-friends groups, under GAMA II's selection.
        - "auto": GAMA, or "mock" with a warning if it cannot be fetched.
        - A name in `mocks.MODELS`: that model with true groups, under the GAMA-like selection.
        - "sage", "sgp", "resolve": the public simulation and surveys.
        - A path. In a light cone, ``halo_id`` can stand for ``group_id``, and one true mass is
          enough: ``log_m200c_true`` or ``log_m200m_true``.
    columns : dict, optional
        For a file, as for `read_galaxies`. Linear masses in Msun can be mapped to ``m200c_true``,
        ``m200m_true`` and ``mstar``.
    seed : int
        For the mocks.
    selection : Survey, str or dict, optional
        Replaces a mock's, or is the survey of a file, in which groups are then found if it has
        none.
    cosmology : astropy cosmology
        For GAMA and for files; the others' stellar masses come with their own.
    footprint : Footprint, optional
        The fields of a file, in place of its survey's. They are enough for finding groups.
    table, missing : optional
        For a file, as for `read_galaxies`.

    Returns
    -------
    Sample
    """
    name = catalogue.lower() if isinstance(catalogue, str) else None
    if isinstance(selection, Mapping):
        selection = as_survey(selection) if selection else None
    if name in ("auto", "gama") and gama_or_mock(name) == "gama":
        return Sample("GAMA G3C v10", "observed", _gama(), GAMA, cosmology)
    if name in ("auto", "mock"):
        return mock_sample(next(iter(MODELS)), selection or "gama2", seed, found=True)
    if name in MODELS:
        return mock_sample(str(name), selection or "gama-like", seed)
    if name in _PUBLIC:
        return _PUBLIC[name]()
    if not Path(catalogue).expanduser().is_file():
        raise InputError(
            f"{str(catalogue)!r} is neither a file nor a catalogue's name. The names are "
            f"{', '.join(['auto', 'gama', 'mock', *MODELS, *_PUBLIC])}."
        )
    survey = as_survey(selection) if selection else None
    if survey and footprint:
        survey = replace(survey, footprint=footprint)
    columns = dict(columns or {})
    if "halo_id" in columns:
        columns.setdefault("group_id", columns["halo_id"])
    path = Path(catalogue).expanduser()
    galaxies = read_galaxies(
        path, columns, need_groups=False, table=table, missing=missing, cosmology=cosmology
    )
    for linear in _LINEAR.keys() & columns.keys():
        galaxies[_LINEAR[linear]] = masked(log10(floats(galaxies, linear)))
    sample = Sample(path.name, "observed", galaxies, survey, cosmology, footprint=footprint)
    return _completed(sample)


@cached
def _gama() -> Table:
    return gama_galaxies()


def _sage() -> Sample:
    return _completed(Sample("SAGE", "simulated", sage_galaxies(), None, SAGE_COSMOLOGY))


def _sgp() -> Sample:
    """The finder is told how much more densely G23 is sampled, or it would link too much there."""
    galaxies = sgp_galaxies()
    galaxies = galaxies[galaxies["z"] > 0.005]  # nearer than this, a redshift is no distance
    deep = G23.contains(galaxies["ra"], galaxies["dec"])
    ratio = deep.sum() / G23.area * (SGP_FOOTPRINT.area - G23.area) / (~deep).sum()
    galaxies["completeness"] = np.where(deep, 1, 1 / ratio)
    galaxies = find_groups(galaxies, SGP_FOOTPRINT.area)
    return Sample("SGP", "observed", galaxies, None, DEFAULT_COSMOLOGY, footprint=SGP_FOOTPRINT)


def _resolve() -> Sample:
    galaxies, fields = resolve_galaxies(), RESOLVE_FOOTPRINT
    return Sample("RESOLVE", "observed", galaxies, None, DEFAULT_COSMOLOGY, footprint=fields)


_PUBLIC = {"sage": _sage, "sgp": _sgp, "resolve": _resolve}


def _completed(sample: Sample) -> Sample:
    """Fill in a light cone's columns: its groups, and its true masses in both definitions."""
    galaxies = sample.galaxies
    if "group_id" not in galaxies.colnames and "halo_id" in galaxies.colnames:
        galaxies["group_id"] = galaxies["halo_id"]
    if "group_id" not in galaxies.colnames and (sky := sample.footprint or sample.survey):
        galaxies = find_groups(galaxies, sky.area, cosmology=sample.cosmology)
    galaxies = read_galaxies(galaxies)
    known = [definition for definition, name in TRUTH.items() if name in galaxies.colnames]
    if not known:
        return replace(sample, galaxies=galaxies)
    log_mass = floats(galaxies, TRUTH[known[0]])
    if not 9 < np.nanmedian(log_mass) < 17:
        raise InputError(
            f"The median of {TRUTH[known[0]]} is {np.nanmedian(log_mass):.3g}. True masses must be "
            "in Msun, with no factor of h or of 10¹⁰."
        )
    for other in TRUTH.keys() - known:
        z = floats(galaxies, "z")
        galaxies[TRUTH[other]] = masked(
            convert_mass(log_mass, z, sample.cosmology, known[0], other)
        )
    galaxies.meta["stellar_masses"] = "simulated"
    return replace(sample, provenance="simulated", galaxies=galaxies)
