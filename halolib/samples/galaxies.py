"""Galaxies in groups, with all that a chapter needs to know about where they came from."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table

from halolib.catalogues.columns import floats
from halolib.catalogues.download import DownloadError
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.gama import gama_galaxies
from halolib.catalogues.readers import read_galaxies
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import HalolibWarning, InputError
from halolib.groups.columns import log10, masked
from halolib.groups.properties import measure_groups
from halolib.groups.survey import GAMA, Survey
from halolib.halos import convert_mass
from halolib.mocks import MODELS, Model, find_groups, light_cone
from halolib.paths import cached

TRUTH = {"200c": "log_m200c_true", "200m": "log_m200m_true"}


@dataclass(frozen=True)
class Sample:
    """A catalogue of galaxies with a `group_id`.

    `provenance` is "observed" or "simulated". `survey` is None where there is no single flux
    limit. `haloes` is a mock's `LightCone.haloes`, and None for any other catalogue.
    """

    label: str
    provenance: str
    galaxies: Table
    survey: Survey | None
    cosmology: FLRW
    haloes: Table | None = None

    def groups(self, min_members: int = 3) -> Table:
        """`measure_groups`, with the id and true masses of the central's halo if they are known."""
        groups = measure_groups(self.galaxies, self.cosmology, min_members, self.survey)
        for name in ("halo_id", *TRUTH.values()):
            if name in self.galaxies.colnames:
                groups[name] = self.galaxies[name][groups["central_row"]]
        return groups


def mock_sample(
    model: Model | str = "alder",
    selection: Survey | str = "gama2",
    seed: int = 0,
    footprint: Footprint | None = None,
    *,
    found: bool = False,
) -> Sample:
    """A `light_cone` with its true groups or, if `found`, with friends-of-friends groups."""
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
    selection: Survey | str | None = None,
    cosmology: FLRW = DEFAULT_COSMOLOGY,
) -> Sample:
    """Load a catalogue by its name or its path.

    - "gama": G3C v10, in all four fields.
    - "mock": the first model with friends-of-friends groups, under GAMA II's selection.
    - "auto": GAMA, or "mock" with a warning if it cannot be fetched.
    - A name in `mocks.MODELS`: that model with true groups, under the GAMA-like selection.
    - "sage", "sgp", "resolve": the public simulation and surveys.
    - A path, with `columns` as for `read_galaxies`. In a light cone, `halo_id` can stand for
      `group_id`, and one true mass is enough: `log_m200c_true` or `log_m200m_true`. Linear masses
      in Msun can be mapped to `m200c_true`, `m200m_true` and `stellar_mass`.

    `seed` is for the mocks. `selection` replaces a mock's, or is the `Survey` of a file.
    `cosmology` is for observations and files; the other simulations have their own.
    """
    name = catalogue.lower() if isinstance(catalogue, str) else None
    if name in ("auto", "gama"):
        try:
            return Sample("GAMA G3C v10", "observed", _gama(), GAMA, cosmology)
        except DownloadError as error:
            if name == "gama":
                raise
            warnings.warn(f"A mock stands in for GAMA. {error}", HalolibWarning, stacklevel=2)
    if name in ("auto", "mock"):
        return mock_sample(next(iter(MODELS)), selection or "gama2", seed, found=True)
    if name in MODELS:
        return mock_sample(str(name), selection or "gama-like", seed)
    if not Path(catalogue).expanduser().is_file():
        raise InputError(
            f"{str(catalogue)!r} is neither a file nor a catalogue's name. The names are "
            f"{', '.join(['auto', 'gama', 'mock', *MODELS])}."
        )
    survey = selection if isinstance(selection, Survey) else None
    return _from_file(Path(catalogue).expanduser(), dict(columns or {}), survey, cosmology)


@cached
def _gama() -> Table:
    return gama_galaxies()


def _from_file(
    path: Path, columns: dict[str, str], survey: Survey | None, cosmology: FLRW
) -> Sample:
    galaxies = read_galaxies(path, columns, need_groups=False)
    return _with_truth(Sample(path.name, "observed", galaxies, survey, cosmology))


def _with_truth(sample: Sample) -> Sample:
    """Complete a simulation's columns: its groups, and true masses in both definitions."""
    galaxies = sample.galaxies
    if "group_id" not in galaxies.colnames and "halo_id" in galaxies.colnames:
        galaxies["group_id"] = galaxies["halo_id"]
    for linear in ("m200c_true", "m200m_true", "stellar_mass"):
        if linear in galaxies.colnames and f"log_{linear}" not in galaxies.colnames:
            galaxies[f"log_{linear}"] = masked(log10(floats(galaxies, linear)))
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
