"""Lenses with the sources behind them, and the cuts and halo that suit the pair."""

import filecmp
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
from halolib.mocks import MODELS, SELECTIONS, light_cone
from halolib.paths import cached, resource
from halolib.samples.galaxies import Sample, galaxy_sample, mock_sample
from halolib.samples.user_files import sources_within, stellar_masses_of

#: Sources reach at least this many degrees beyond the lenses, and a file's this many Mpc as well.
_MARGIN, _REACH = 0.5, 3.0


@dataclass(frozen=True, repr=False)
class LensSample:
    """All that a lensing chapter starts from.

    Attributes
    ----------
    label : str
        The lenses and the shapes, in words.
    provenance : (str, str)
        Whether the lenses, and then the shapes, are "observed" or "simulated".
    lenses, sources : astropy.table.Table
        As `read_lenses` and `read_sources` give them.
    footprint : Footprint
        Where the sources are.
    cosmology, cuts, halo
        What suits them, for `LensingLikelihood`.
    model : PowerLaw
        A power law in the sample's best proxy.
    truth : dict or None
        Its parameters, where the shapes were simulated from it.
    parent : Sample or None
        The galaxies from which the lenses were measured.
    shapes : str
        The name of the file of shapes, or "" if there is none.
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
    shapes: str = ""

    def __repr__(self) -> str:
        sizes = f"{len(self.lenses):,} lenses, {len(self.sources):,} sources"
        return f"<LensSample: {self.label}; {sizes}>"

    @property
    def measured(self) -> bool:
        """Whether both the lenses and the shapes are observed."""
        return self.provenance == ("observed", "observed")

    @property
    def input_masses(self) -> Array:
        """The log mass that `truth` gives each lens, before any scatter."""
        if self.truth is None:
            raise InputError("These shapes were not simulated from a relation.")
        return predict_masses(self.model, self.truth, self.lenses)

    def likelihood(self, **changes: Any) -> LensingLikelihood:
        """The sample's likelihood.

        Parameters
        ----------
        **changes
            Arguments of `LensingLikelihood`, in place of the sample's.

        Returns
        -------
        LensingLikelihood
        """
        names = "lenses", "sources", "cuts", "halo", "cosmology", "footprint"
        return LensingLikelihood(**{name: getattr(self, name) for name in names} | changes)


def lens_sample(
    catalogue: str | Path = "auto",
    *,
    columns: dict[str, str] | None = None,
    shapes: str | Path = "",
    shape_options: dict[str, Any] | None = None,
    stellar_masses: str | Path = "",
    centre: str = "galaxy",
    seed: int = 0,
    **simulation: Any,
) -> LensSample:
    """Lenses and sources for a catalogue's name or path.

    Parameters
    ----------
    catalogue : str or path
        - "gama", "mock" or "auto": groups of three or more members above r = 19.4 in G09, G12 and
          G15, which is near Han's sample. With `shapes`, "auto" is always GAMA.
        - "cosmos": X-ray groups, with the real shapes behind them.
        - Anything else that `galaxy_sample` takes. Without luminosities, the calibrated virial
          mass is the proxy and sets the outer cut.
        - A file in which no group id repeats is a table of lenses. It gets the paper's cuts if it
          has the columns for them, and otherwise an annulus from 0.1 to 2 Mpc.
    columns : dict, optional
        Our names for the columns of that file, and its own.
    shapes : path, optional
        A file of shapes, of which only the sky near the lenses is read, once. Without one, shapes
        are simulated: from Han's published luminosity relation, from the guessed masses, or with
        log M = 13.5 for all.
    shape_options : dict, optional
        Arguments of `read_sources` for that file, such as ``{"survey": "kids-1000"}``.
    stellar_masses : path, optional
        A file of ``log_stellar_mass`` (or ``logmstar``) in Msun, which is joined to the galaxies
        by a column that both have: ``CATAID``, ``galaxy_id`` or ``id``.
    centre : {"galaxy", "xray"}
        For "cosmos".
    seed : int
        For simulated shapes.
    **simulation
        Arguments of `simulate_sources`.

    Returns
    -------
    LensSample
    """
    name = str(catalogue).lower()
    if name == "cosmos":
        if shapes:
            raise InputError(
                "The catalogue 'cosmos' comes with its own shapes: leave out `shapes`."
            )
        return _cosmos(centre)
    if shapes and name == "auto":
        catalogue = "gama"
    lenses, galaxies = _lenses(catalogue, columns, stellar_masses)
    cosmology, survey = cosmology_of(lenses), galaxies and galaxies.survey
    fields = galaxies.footprint if galaxies else None
    provenance = galaxies.provenance if galaxies else "observed"
    if shapes:
        # Every chapter on one survey asks for the same sky, and so shares one reading of the file.
        sky = _with_margin(fields) if fields else _sky_behind(lenses)
        sources = sources_within(sky, shapes, shape_options or {})
        simulated = sources.meta.get("provenance") == "simulated"
        if not simulated and _is_ours(catalogue):
            raise InputError(
                f"The groups of {Path(catalogue).name!r} are simulated, so no shapes on the real "
                "sky lie behind them. With `shapes`, give your own `catalogue`, or 'gama'."
            )
        step = 1 + len(sources) // 50_000
        ra, dec = (floats(sources, name, copy=False)[::step] for name in ("ra", "dec"))
        footprint = Footprint.around(ra, dec, 1e-3)
    elif survey and fields:
        footprint = fields
    else:
        footprint = Footprint.around(floats(lenses, "ra"), floats(lenses, "dec"), _MARGIN)

    if survey and _has(lenses, "luminosity"):
        relation = han_relations(cosmology)["luminosity"]
        model, cuts = PowerLaw(**relation.pivots), Cuts(footprint=footprint)
        truth = {name: value + relation.bias[name] for name, value in relation.values.items()}
    elif _has(lenses, "r50") and _has(lenses, "log_mass_guess"):
        model, cuts = PowerLaw(log_mass_guess=13.5), Cuts()
        truth = {"log_mass": 13.5, "log_mass_guess": 1.0}
    else:
        model, cuts, truth = PowerLaw(), Cuts.annulus(0.1 * u.Mpc, 2 * u.Mpc), {"log_mass": 13.5}
    if not shapes:
        log_mass = predict_masses(model, truth, lenses)
        sources = simulate_sources(lenses, log_mass, footprint, seed=seed, **simulation)

    file, shapes_are = Path(shapes).name, sources.meta.get("provenance", "observed")
    return LensSample(
        label=f"{galaxies.label if galaxies else Path(catalogue).name} with "
        + (file or "simulated shapes"),
        provenance=(provenance, "simulated" if provenance == "simulated" else shapes_are),
        lenses=lenses,
        sources=sources,
        footprint=footprint,
        cosmology=cosmology,
        cuts=cuts,
        model=model,
        truth=None if shapes else truth,
        parent=galaxies,
        shapes=file,
    )


def shapes_behind(
    lenses: Table, shapes: str | Path, shape_options: dict[str, Any] | None = None
) -> Table:
    """The part of a file of shapes that lies near some lenses. It is read once, and cached.

    Parameters
    ----------
    lenses : astropy.table.Table
        With ``ra``, ``dec`` and ``z``.
    shapes : path
        A file of any size.
    shape_options : dict, optional
        Arguments of `read_sources`.

    Returns
    -------
    astropy.table.Table
        The sources in boxes that reach at least 3 Mpc, or 5°, beyond the lenses.
    """
    return sources_within(_sky_behind(read_lenses(lenses)), shapes, shape_options or {})


def _sky_behind(lenses: Table) -> Footprint:
    nearest = angular_diameter_distance(floats(lenses, "z"), cosmology_of(lenses)).min()
    margin = float(np.clip(np.degrees(_REACH / nearest), _MARGIN, 5))
    return Footprint.around(floats(lenses, "ra"), floats(lenses, "dec"), margin)


def _with_margin(footprint: Footprint) -> Footprint:
    return Footprint(
        (first - _MARGIN, last + _MARGIN, max(south - _MARGIN, -90), min(north + _MARGIN, 90))
        for first, last, south, north in footprint.boxes
    )


def _is_ours(catalogue: str | Path) -> bool:
    """Whether a catalogue is one of our mocks, or our example file."""
    path, example = Path(catalogue).expanduser(), resource("data", "examples")
    if path.is_file():
        return any(filecmp.cmp(path, file, shallow=False) for file in example.iterdir())
    return str(catalogue).lower() in ("mock", "sage", *MODELS)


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


def _lenses(
    catalogue: str | Path, columns: dict[str, str] | None, stellar_masses: str | Path
) -> tuple[Table, Sample | None]:
    """The lenses, and the galaxies that they were measured from unless the file held lenses."""
    if Path(catalogue).expanduser().is_file():
        table = load_columns(catalogue, ("group_id", "halo_id", "ra", "dec", "z"), columns)[0]
        ids = table.columns.get("group_id", table.columns.get("halo_id"))
        if ids is None or len(np.unique(np.ma.compressed(ids))) == np.ma.count(ids):
            lenses = read_lenses(catalogue, columns)
            if ids is None and "group_id" not in (columns or {}):
                _refuse_members(lenses)
            if stellar_masses:
                lenses["log_central_stellar_mass"] = stellar_masses_of(lenses, stellar_masses)
            return lenses, None
    galaxies = galaxy_sample(catalogue, columns=columns)
    if str(catalogue).lower() in ("auto", "gama", "mock"):
        galaxies = _gama_one(galaxies)
    if stellar_masses:
        galaxies.galaxies["log_stellar_mass"] = stellar_masses_of(galaxies.galaxies, stellar_masses)
    lenses = read_lenses(galaxies.groups())
    if not _has(lenses, "log_mass_guess"):
        virial = floats(estimate_masses(lenses), "log_m200c_calibrated")
        guess = convert_mass(virial, floats(lenses, "z"), galaxies.cosmology, "200c", "200m")
        lenses["log_mass_guess"] = guess
    return lenses, galaxies


def mock_lens_sample(model: str = "alder", seed: int = 0, **simulation: Any) -> LensSample:
    """A mock's friends-of-friends groups under GAMA I's selection, with shapes lensed by the truth.

    Every halo in the cone lenses the shapes from its own centre and with its own mass, whether or
    not a group was found in it, and the sources have redshift errors.

    Parameters
    ----------
    model : {"alder", "birch", "cedar"}
        The mock universe.
    seed : int
        For the light cone and its shapes.
    **simulation
        Arguments of `simulate_sources`.

    Returns
    -------
    LensSample
        The lenses carry ``log_m200m_true``, the halo of their central galaxy, in Msun.
    """
    galaxies = mock_sample(model, "gama1", seed, found=True)
    footprint, cosmology = SELECTIONS["gama1"].fields, galaxies.cosmology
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
    inside = survey.fields.contains(floats(galaxies, "ra"), floats(galaxies, "dec"))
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
