"""Random catalogues: the bias, error and TS dilution of a fit (Han 4.2).

A random catalogue keeps every observed position and redshift, so the cuts keep the same pairs and
F is shared. Only b is new: the shear comes from true masses, centres and redshifts, plus noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table
from scipy import special
from tqdm import tqdm

from halolib.arrays import Array, Indices
from halolib.catalogues.sky import offset, unit_vectors
from halolib.errors import InputError
from halolib.lensing.compression import Design
from halolib.lensing.efficiency import nearness
from halolib.lensing.engine.newton import covariance_from
from halolib.lensing.engine.pairs import Chunk, Pairs, split, take, whole_pairs
from halolib.lensing.engine.parallel import kernel, ordered_map, thread_count
from halolib.lensing.field import Haloes
from halolib.lensing.fitting import Fit, Problem, significance
from halolib.lensing.models import predict_masses
from halolib.lensing.nfw import reduce_field
from halolib.lensing.systematics import Systematics
from halolib.seeds import random_stream

MAX_CATALOGUES = 1_000_000
_BATCH_BYTES = 2**26
# A fit takes its last step once ln L is this near the peak, and ends about 0.005σ from it.
_TOLERANCE = 0.05
_Z_STEP = 0.004
_Z_GRID = np.arange(0, 12, _Z_STEP)
# Sixteen random bits pick one of these quantiles: a normal deviate at a tenth of the usual cost.
_NORMAL = special.ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


@kernel
def _true_nearness(z: Array, z_err: Array, normal: Array, draws: Indices, reach: Array) -> Array:
    """q at redshifts drawn by Eq. 26, from 1/q tabulated on `_Z_GRID`."""
    q = np.empty(len(z))
    for s in range(len(z)):
        at = min(max((z[s] + z_err[s] * normal[draws[s, 2]]) / _Z_STEP, 0), len(reach) - 2)
        i = int(at)
        q[s] = 1 / (reach[i] + (reach[i + 1] - reach[i]) * (at - i))
    return q


@kernel
def _whitened_shapes(
    field: Array, gain: Array, noise: float, normal: Array, draws: Indices
) -> Array:
    shapes = np.empty((len(field), 2))
    for s in range(len(field)):
        for axis in range(2):
            shapes[s, axis] = gain[s] * field[s, axis] + noise * normal[draws[s, axis]]
    return shapes


@dataclass(frozen=True)
class Correction:
    """What random catalogues made from the parameters `inputs` say about a `fit`.

    `samples` has each catalogue's best parameters, NaN where one was unconstrained, and `delta_ts`
    has its 2 ln[L(best)/L(input)].
    """

    fit: Fit
    systematics: Systematics
    inputs: dict[str, float]
    samples: Array
    delta_ts: Array

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.inputs, np.ma.filled(values, np.inf).tolist(), strict=True))

    @property
    def unconstrained(self) -> dict[str, float]:
        """The fraction of catalogues that did not constrain each parameter."""
        return self._by_name(np.isnan(self.samples).mean(axis=0))

    @property
    def bias(self) -> dict[str, float]:
        """Δ, the input minus the mean fit, which Eq. 29 adds to a measurement."""
        return self._by_name(
            list(self.inputs.values()) - np.ma.masked_invalid(self.samples).mean(0)
        )

    @property
    def corrected(self) -> dict[str, float]:
        """The fit's values with the bias added, x̂ + Δ."""
        return {name: self.fit.values[name] + bias for name, bias in self.bias.items()}

    @property
    def errors(self) -> dict[str, float]:
        """The standard deviation of the fits; infinite if over 16% of them found no constraint."""
        spread = np.ma.masked_invalid(self.samples).std(axis=0, ddof=1)
        return self._by_name(np.ma.masked_where(np.isnan(self.samples).mean(axis=0) > 0.16, spread))

    @property
    def monte_carlo_errors(self) -> dict[str, float]:
        """The error of each bias that comes from having only so many catalogues."""
        return {name: error / len(self.samples) ** 0.5 for name, error in self.errors.items()}

    @property
    def dilution(self) -> float:
        """b, the scale at which `delta_ts`/b best follows χ²: its mean per degree of freedom."""
        return float(self.delta_ts.mean() / len(self.inputs))

    @property
    def significance(self) -> float:
        """The significance of the fit's TS/b."""
        return significance(self.fit.ts / self.dilution, len(self.inputs))

    def predict(self, lenses: Table) -> Array:
        """The median log mass of each of any `lenses`, by the corrected relation."""
        return predict_masses(self.fit.model, self.corrected, lenses)

    def table(self) -> Table:
        """A row for each parameter, with the result in the paper's form x̂ + Δ ± σ."""
        parts = self.fit.values, self.bias, self.errors, self.monte_carlo_errors
        rows = [(name, *(part[name] for part in parts)) for name in self.inputs]
        table = Table(rows=rows, names=["parameter", "value", "bias", "error", "bias_error"])
        table["result"] = [f"{x:.2f} {d:+.2f} ± {e:.2f}" for _, x, d, e, _ in rows]
        table.meta = self.fit.table().meta | {"dilution": self.dilution, "n": len(self.samples)}
        return table

    def _repr_html_(self) -> str:
        summary = f"b = {self.dilution:.2f}, from {len(self.samples):,} random catalogues"
        return f"{self.table()._repr_html_()}<p>{summary}</p>"


@dataclass(frozen=True)
class RandomCatalogues:
    """Makes and fits the random catalogues that have given numbers, the same on any worker."""

    problem: Problem
    inputs: Array
    chunks: list[Chunk]
    systematics: Systematics
    offset_scale: Array
    reduced_shear: bool
    noise_ratio: float
    seed: int

    def _haloes(self, number: int) -> Haloes:
        profiles, rng = self.problem.profiles, random_stream(self.seed, "random haloes", number)
        apertures = profiles.layout.apertures
        log_mass, boost, _ = self.problem.haloes(self.inputs)
        width = self.offset_scale / np.maximum(apertures.distance, 1e-9)
        east, north, scatter = self.systematics.halo_errors(width, rng)
        true = *offset(apertures.ra, apertures.dec, east, north), log_mass[:, 0] + scatter
        scales = profiles.halo.scales(true[2], apertures.z, apertures.cosmology, boost)
        return Haloes.of(apertures, scales, unit_vectors(*true[:2]))

    def _parts(self) -> Iterator[Pairs]:
        """The pairs, in patches of sky that fit in the cache. No other source needs a shape."""
        apertures = self.problem.profiles.layout.apertures
        for chunk in self.chunks:
            for found in whole_pairs(chunk(), apertures):
                paired = take(found.sky.sources, np.flatnonzero(np.bincount(found.source)))
                for patch in split(
                    paired, 1 + len(found.source) // max(2**16, 8 * len(apertures.z))
                ):
                    yield from whole_pairs(patch, apertures)

    def _add_part(self, b: Array, pairs: Pairs, haloes: list[Haloes], streams: list[Any]) -> None:
        """Add some sources to each catalogue's b, drawing from that catalogue's stream of bits."""
        profiles, sources, observed = self.problem.profiles, pairs.sky.sources, pairs.efficiency()
        design, rows = Design.of(profiles.layout, pairs, observed[0]), len(sources.ra)
        gain, noise = design.root_weight * sources.response, np.sqrt(self.noise_ratio)
        reach = 1 / nearness(_Z_GRID, profiles.layout.apertures.cosmology)
        for total, truth, stream in zip(b, haloes, streams, strict=True):
            draws, efficiency = stream.random_raw(rows).view(np.uint16).reshape(rows, 4), observed
            if self.systematics.blurs(sources):
                q = _true_nearness(sources.z, sources.z_err, _NORMAL, draws, reach)
                efficiency = pairs.efficiency(q)
            field = np.zeros((rows, 3))
            truth.add_to(field, pairs, efficiency)
            if self.reduced_shear:
                reduce_field(field, profiles.saturation)
            design.project(_whitened_shapes(field, gain, noise, _NORMAL, draws), total)

    def __call__(self, numbers: range) -> Array:
        """Rows of best parameters, each followed by its 2 ln[L(best)/L(input)]."""
        problem, haloes = self.problem, [self._haloes(number) for number in numbers]
        streams = [np.random.SFC64([self.seed, number, 1]) for number in numbers]
        b = np.zeros((len(numbers), *problem.profiles.log_r.shape[:2]))
        for pairs in self._parts():
            self._add_part(b, pairs, haloes, streams)
        rows, at_inputs = [], problem.about(self.inputs)
        for coefficients in b:
            data = coefficients @ problem.profiles.layout.to_legendre
            first = at_inputs(data)
            best, height, hessian = problem.climb(data, self.inputs, _TOLERANCE, first)
            best[np.isinf(np.diag(covariance_from(hessian, problem.axes)))] = np.nan
            rows.append([*best, 2 * (height - first[0])])
        return np.array(rows)

    def run(self, n: int, client: Any = None, progress: bool = True) -> Array:
        """Catalogues 0 to n − 1, in batches that share one search for pairs and fit in memory."""
        if not 2 <= n <= MAX_CATALOGUES:
            raise InputError(
                f"The number of random catalogues is 2 to {MAX_CATALOGUES:,}, not {n}."
            )
        workers = sum(client.nthreads().values()) if client else thread_count()
        most = max(_BATCH_BYTES // self.problem.profiles.log_r.nbytes, 1)
        count = min(workers * -(-n // (workers * min(most, 250))), n)
        batches = [range(n * i // count, n * (i + 1) // count) for i in range(count)]
        rows = []
        with tqdm(
            total=n, unit=" catalogues", disable=None if progress else True, leave=False, delay=1
        ) as bar:
            for batch in ordered_map(self, batches, client):
                rows.append(batch)
                bar.update(len(batch))
        return np.concatenate(rows)
