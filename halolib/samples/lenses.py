"""Lenses with the sources behind them, and the cuts and halo that suit the pair."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.arrays import Array
from halolib.catalogues import cosmos
from halolib.catalogues.cleaning import load_columns
from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sky import unit_vectors
from halolib.catalogues.sources import read_sources
from halolib.cosmology import C_LIGHT, angular_diameter_distance, cosmology_of
from halolib.errors import InputError
from halolib.groups.han import han_relations
from halolib.groups.masses import estimate_masses
from halolib.halos import convert_mass
from halolib.lensing.cuts import Cuts
from halolib.lensing.likelihood import LensingLikelihood
from halolib.lensing.models import PowerLaw, predict_masses
from halolib.lensing.nfw import NFW
from halolib.lensing.simulate import simulate_sources
from halolib.lensing.systematics import NO_SYSTEMATICS
from halolib.mocks import SELECTIONS, light_cone
from halolib.paths import cached
from halolib.samples.galaxies import Sample, galaxy_sample, mock_sample


@dataclass(frozen=True)
class LensSample:
    """All that a lensing chapter starts from.

    `provenance` says whether the lenses, and then the shapes, are "observed" or "simulated".
    `footprint` is where the sources are. `model` is a power law in the sample's best proxy. `truth`
    holds its parameters where the shapes were simulated from it. `parent` is the catalogue that
    the lenses were measured from.
    """

    label: str
    provenance: tuple[str, str]
    lenses: Table
    sources: Table
    footprint: Footprint
    cosmology: FLRW
    cuts: Cuts
    model: PowerLaw
    halo: NFW = NFW()  # noqa: RUF009
    truth: dict[str, float] | None = None
    parent: Sample | None = None

    @property
    def input_masses(self) -> Array:
        """The log mass that `truth` gives each lens, before any scatter."""
        if self.truth is None:
            raise InputError("These shapes were not simulated from a relation.")
        return predict_masses(self.model, self.truth, self.lenses)

    def likelihood(self, **changes: Any) -> LensingLikelihood:
        """The sample's likelihood, with any of `LensingLikelihood`'s arguments changed."""
        names = "lenses", "sources", "cuts", "halo", "cosmology"
        return LensingLikelihood(**{name: getattr(self, name) for name in names} | changes)


def lens_sample(
    catalogue: str | Path = "auto",
    *,
    columns: dict[str, str] | None = None,
    shapes: str | Path = "",
    shape_options: dict[str, Any] | None = None,
    centre: str = "galaxy",
    seed: int = 0,
    **simulation: Any,
) -> LensSample:
    """Lenses and sources for a catalogue's name or path.

    - "gama", "mock" or "auto": groups of three or more members above r = 19.4 in G09, G12 and G15,
      which is near Han's sample.
    - "cosmos": real shapes behind X-ray groups, about the `centre` "galaxy" or "xray".
    - Anything else that `galaxy_sample` takes. Without luminosities, the calibrated virial mass is
      the proxy and sets the outer cut.
    - A file in which no group id repeats is a table of lenses. It gets the paper's cuts if it has
      the columns for them, and otherwise an annulus from 0.1 to 2 Mpc.

    `shapes` is a file for `read_sources`, with its `shape_options`. Without one, shapes are
    simulated with the `seed`, from Han's published luminosity relation, from the guessed masses,
    or with log M = 13.5 for all. `simulation` goes to `simulate_sources`.
    """
    if str(catalogue).lower() == "cosmos" and not shapes:
        return _cosmos(centre)
    lenses, galaxies = _lenses(catalogue, columns)
    cosmology, survey = cosmology_of(lenses), galaxies and galaxies.survey
    ra, dec = floats(lenses, "ra"), floats(lenses, "dec")
    footprint = survey.footprint if survey else Footprint.around(ra, dec, 0.5)
    if survey and _has(lenses, "luminosity"):
        relation = han_relations(cosmology)["luminosity"]
        model, cuts = PowerLaw(**relation.pivots), Cuts(footprint=footprint)
        truth = {name: value + relation.bias[name] for name, value in relation.values.items()}
    elif _has(lenses, "r50") and _has(lenses, "log_mass_guess"):
        model, cuts = PowerLaw(log_mass_guess=13.5), Cuts()
        truth = {"log_mass": 13.5, "log_mass_guess": 1.0}
    else:
        model, cuts, truth = PowerLaw(), Cuts.annulus(0.1 * u.Mpc, 2 * u.Mpc), {"log_mass": 13.5}

    if shapes:
        sources, label = read_sources(shapes, **shape_options or {}), Path(shapes).name
        some = sources[:: 1 + len(sources) // 50_000]
        footprint = Footprint.around(floats(some, "ra"), floats(some, "dec"), 1e-3)
    else:
        log_mass = predict_masses(model, truth, lenses)
        sources = simulate_sources(lenses, log_mass, footprint, seed=seed, **simulation)
        label = "simulated shapes"
    return LensSample(
        f"{galaxies.label if galaxies else Path(catalogue).name} with {label}",
        (
            galaxies.provenance if galaxies else "observed",
            sources.meta.get("provenance", "observed"),
        ),
        lenses,
        sources,
        footprint,
        cosmology,
        cuts,
        model,
        truth=None if shapes else truth,
        parent=galaxies,
    )


def _has(table: Table, name: str) -> bool:
    return name in table.colnames and not np.isnan(floats(table, name)).all()


def _refuse_members(lenses: Table) -> None:
    """Members of groups, taken for lenses, would share out each halo's mass between them."""
    from scipy.spatial import KDTree

    z, points = floats(lenses, "z"), unit_vectors(floats(lenses, "ra"), floats(lenses, "dec"))
    angle, other = KDTree(points).query(points, range(2, 8))
    distance = angular_diameter_distance(z, cosmology_of(lenses))[:, None]
    velocity = C_LIGHT * np.abs(z.take(other, mode="clip") - z[:, None]) / (1 + z[:, None])
    if (share := np.any((angle * distance < 0.7) & (velocity < 1000), axis=1).mean()) > 0.4:
        raise InputError(
            f"The file has no group_id, and {share:.0%} of its rows have a close neighbour at the "
            "same redshift, as members of groups do. Name their id, as in columns={'group_id': "
            "'grp'}. If each row is a lens, say so with columns={'group_id': ''}."
        )


def _lenses(catalogue: str | Path, columns: dict[str, str] | None) -> tuple[Table, Sample | None]:
    """The lenses, and the galaxies that they were measured from unless the file held lenses."""
    if Path(catalogue).expanduser().is_file():
        table = load_columns(catalogue, ("group_id", "halo_id", "ra", "dec", "z"), columns)[0]
        ids = table.columns.get("group_id", table.columns.get("halo_id"))
        if ids is None or len(np.unique(np.ma.compressed(ids))) == np.ma.count(ids):
            lenses = read_lenses(catalogue, columns)
            if ids is None and "group_id" not in (columns or {}):
                _refuse_members(lenses)
            return lenses, None
    galaxies = galaxy_sample(catalogue, columns=columns)
    if str(catalogue).lower() in ("auto", "gama", "mock"):
        galaxies = _gama_one(galaxies)
    lenses = read_lenses(galaxies.groups())
    if not _has(lenses, "log_mass_guess"):
        virial = floats(estimate_masses(lenses), "log_m200c_calibrated")
        guess = convert_mass(virial, floats(lenses, "z"), galaxies.cosmology, "200c", "200m")
        lenses["log_mass_guess"] = guess
    return lenses, galaxies


def mock_lens_sample(model: str = "alder", seed: int = 0, **simulation: Any) -> LensSample:
    """A mock's friends-of-friends groups under GAMA I's selection, with shapes lensed by the truth.

    Every halo in the cone lenses the shapes from its own centre and with its own mass, whether or
    not a group was found in it, and the sources have redshift errors. The lenses carry
    ``log_m200m_true``, the halo of their central galaxy. `simulation` goes to `simulate_sources`.
    """
    galaxies = mock_sample(model, "gama1", seed, found=True)
    footprint, cosmology = SELECTIONS["gama1"].footprint, galaxies.cosmology
    return LensSample(
        f"{galaxies.label} with simulated shapes",
        ("simulated", "simulated"),
        read_lenses(galaxies.groups()),
        _mock_sources(model, seed, **simulation),
        footprint,
        cosmology,
        Cuts(footprint=footprint),
        PowerLaw(**han_relations(cosmology)["luminosity"].pivots),
        parent=galaxies,
    )


@cached
def _mock_sources(model: str, seed: int, **simulation: Any) -> Table:
    cone, errors = light_cone(model, "gama1", seed), replace(NO_SYSTEMATICS, photo_z=True)
    haloes = cone.haloes["ra", "dec", "z"], cone.haloes["log_m200m"]
    options = {"seed": seed, "cosmology": cone.cosmology} | simulation
    return simulate_sources(*haloes, cone.survey.footprint, errors, **options)


def _gama_one(sample: Sample) -> Sample:
    """The galaxies that the first, shallower phase of GAMA would have seen."""
    survey, galaxies = SELECTIONS["gama1"], sample.galaxies
    inside = survey.footprint.contains(floats(galaxies, "ra"), floats(galaxies, "dec"))
    galaxies = galaxies[inside & (floats(galaxies, "mag") < survey.mag_limit)]
    return replace(sample, galaxies=galaxies, survey=survey)


def _cosmos(centre: str) -> LensSample:
    """The model is that of George et al. (2012), so that the masses can be compared."""
    lenses = cosmos.cosmos_lenses(centre)
    return LensSample(
        "COSMOS X-ray groups with Hubble shapes",
        ("observed", "observed"),
        lenses,
        cosmos.cosmos_sources(),
        cosmos.COSMOS_FOOTPRINT,
        cosmos.COSMOS_COSMOLOGY,
        Cuts.annulus(0.02 * u.Mpc, 1 * u.Mpc, min_members=0),
        PowerLaw(log_lx_scaled=42.6),
        NFW("200c", concentration=4),
    )
