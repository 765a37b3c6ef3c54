"""The mass-function chapter's method, on universes whose haloes can be counted."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

import halolib as hl
from halolib import mocks, samples
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY, comoving_volume
from halolib.groups import mass_function as mf

EDGES = np.arange(10, 15.7, 0.2)
MASSES = np.array([12.8, 13.1, 13.4, 13.7, 14.0])
#: ECO's boxes are complete to this apparent magnitude at their far side.
ECO = hl.Survey("ECO", hl.Footprint([(130.05, 237.45, -1, 49.85)]), 17.2, z_max=0.0234)
ECO_Z = (0.011, 0.0225)


@dataclass(frozen=True)
class Rescaled(mocks.Model):
    """A universe with `abundance` times as many haloes, and as many galaxies as before."""

    abundance: float = 1.0

    def mass_function(self, *arguments, **options):
        return self.abundance * super().mass_function(*arguments, **options)


def hosts(sample: samples.Sample, z_range: tuple[float, float]) -> Table:
    groups = hl.estimate_masses(sample.groups())
    volume = mf.group_volumes(groups, sample.galaxies, sample.survey, sample.cosmology, z_range)
    groups["volume"] = volume / np.maximum(1 - groups["p_fragment"], 1e-6)
    return groups["log_m200c_calibrated", "log_m200c_true", "volume"]


def fitted(groups: Table, mock: samples.Sample, z_range: tuple[float, float], delta: float = 0):
    """log φ at `MASSES`, by a fit through the response of `mock`."""
    trial = hosts(mock, z_range)
    true_phi = mf.halo_density(mock.haloes, mock.footprint, z_range, mock.cosmology)
    true, estimate = trial["log_m200c_true"], trial["log_m200c_calibrated"]
    response = mf.measure_response(true, estimate, trial["volume"], EDGES, true_phi)
    measured = mf.binned_mass_function(groups["log_m200c_calibrated"], groups["volume"], EDGES)
    fit = mf.fit_mass_function(measured, 12.8, response)
    return np.median(np.log10(mf.schechter(MASSES[:, None] - delta, *fit.samples.T)), axis=1)


def counted(log_mass: np.ndarray, sky_fraction: float, z_range: tuple[float, float], cosmology):
    """The true log φ at `MASSES`, from the haloes within 0.15 dex of each."""
    volume = sky_fraction * np.diff(comoving_volume(z_range, cosmology))
    return np.log10(np.sum(np.abs(log_mass - MASSES[:, None]) < 0.15, axis=1) / volume / 0.3)


def eco_errors(folder: Path) -> np.ndarray:
    """The fit less the truth in dex, for ECO's six boxes together, with no lensing."""
    table, cosmology = Table.read(folder / "eco" / "eco_mocks.parquet"), DEFAULT_COSMOLOGY
    table["z"] = z = np.asarray(table["cz"], float) / C_LIGHT
    table["mag"] = table["M_r"] + 5 * np.log10(0.7) - ECO.absolute_magnitude(0, z, cosmology)
    log_m200m = hl.published.from_paper(table["loghalom"], "log_mass", cosmology)
    table["log_m200c_true"] = hl.halos.convert_mass(log_m200m, z, cosmology, "200m", "200c")
    boxes = []
    for box in table.group_by("box").groups:
        seen = box[box["mag"] < ECO.mag_limit]["ra", "dec", "z", "mag", "log_m200c_true"]
        sample = samples.Sample("ECO", "simulated", hl.find_groups(seen, ECO), ECO, cosmology)
        boxes.append(hosts(sample, ECO_Z))
    groups = vstack(boxes, metadata_conflicts="silent")
    groups["volume"] *= len(boxes)
    centrals = table[(table["cs_flag"] == 1) & (z > ECO_Z[0]) & (z <= ECO_Z[1])]
    sky = len(boxes) * ECO.sky_fraction
    truth = counted(np.asarray(centrals["log_m200c_true"]), sky, ECO_Z, cosmology)
    mock = samples.mock_sample("alder", ECO, 1, hl.Footprint([(0, 360, -89, 89)]), found=True)
    return fitted(groups, mock, ECO_Z) - truth


def rescaled_errors(abundance: float, lensing: bool = True) -> np.ndarray:
    """The same for a mock with other than the assumed abundance, tied to its own lensing."""
    z_range, survey = (0.015, 0.1), replace(hl.GAMA, z_max=0.11)
    area = mocks.SELECTIONS["gama-like"].footprint
    universe = Rescaled(**asdict(mocks.MODELS["alder"]), abundance=abundance)
    sky = samples.mock_sample(universe, survey, 5, area, found=True)
    mock = samples.mock_sample("alder", survey, 1, area, found=True)
    delta = 0.0
    if lensing:
        delta = samples.lensing_over_virial(universe)[0] - samples.lensing_over_virial("alder")[0]
    haloes = sky.haloes[(sky.haloes["z"] > z_range[0]) & (sky.haloes["z"] <= z_range[1])]
    truth = counted(np.asarray(haloes["log_m200c"]), area.sky_fraction, z_range, sky.cosmology)
    return fitted(hosts(sky, z_range), mock, z_range, delta) - truth


def row(universe: str, errors: np.ndarray) -> dict[str, str]:
    cells = {f"{mass:.1f}": f"{error:+.2f}" for mass, error in zip(MASSES, errors, strict=True)}
    return {"fit − truth in dex, at log M200c =": universe} | cells


def measure() -> Iterator[dict[str, str]]:
    yield row("ECO's six boxes, no lensing", eco_errors(Path(os.environ["HALOLIB_DATA"])))
    for abundance in (0.5, 2):
        for lensing, text in [(True, "tied to its lensing"), (False, "no lensing")]:
            errors = rescaled_errors(abundance, lensing)
            yield row(f"Alder with {abundance:g} times the haloes, {text}", errors)
