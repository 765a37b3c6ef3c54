"""Random catalogues: the bias, error and TS dilution of a fit (Han 4.2).

A random catalogue keeps every observed position and redshift, so the cuts keep the same pairs and
F is shared. Only b is new: the shear comes from true masses, centres and redshifts, plus noise.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table
from tqdm import tqdm

from halolib.catalogues.sky import unit_vectors
from halolib.cosmology import Array
from halolib.errors import InputError
from halolib.lensing.compression import Design
from halolib.lensing.efficiency import nearness
from halolib.lensing.field import Haloes
from halolib.lensing.fitting import Fit, Problem, significance
from halolib.lensing.newton import covariance_from, maximise
from halolib.lensing.nfw import reduce_field
from halolib.lensing.pairs import Chunk, Pairs, take, whole_pairs
from halolib.lensing.parallel import ordered_map, thread_count
from halolib.lensing.systematics import Systematics

MAX_CATALOGUES = 1_000_000
_BATCH_BYTES = 2**25


@dataclass(frozen=True)
class Calibration:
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
        profiles, rng = self.problem.profiles, np.random.default_rng([self.seed, number, 0])
        apertures = profiles.layout.apertures
        log_mass, boost, _ = self.problem.haloes(self.inputs)
        true = self.systematics.true_haloes(apertures, log_mass[:, 0], self.offset_scale, rng)
        scales = profiles.halo.scales(true[2], apertures.z, apertures.cosmology, boost)
        return Haloes.of(apertures, scales, unit_vectors(*true[:2]))

    def _add_projections(
        self, b: Array, pairs: Pairs, haloes: dict[int, Haloes], part: list[int]
    ) -> None:
        """Add one part of the sources to each catalogue's b."""
        layout, sources, observed = (
            self.problem.profiles.layout,
            pairs.sky.sources,
            pairs.efficiency(),
        )
        design = Design.of(layout, pairs, observed[0])
        gain, noise = design.root_weight * sources.response, np.sqrt(self.noise_ratio)
        for total, number in zip(b, haloes, strict=True):
            rng = np.random.Generator(np.random.SFC64([self.seed, number, 1, *part]))
            z, field = self.systematics.true_redshifts(sources, rng), np.zeros((len(gain), 3))
            true = (
                observed if z is None else pairs.efficiency(nearness(z, layout.apertures.cosmology))
            )
            haloes[number].add_to(field, pairs, true)
            if self.reduced_shear:
                reduce_field(field)
            e1, e2 = rng.standard_normal((2, len(gain)))
            total += design.project(
                noise * e1 + gain * field[:, 0], noise * e2 + gain * field[:, 1]
            )

    def __call__(self, numbers: range) -> Array:
        """Rows of best parameters, each followed by its 2 ln[L(best)/L(input)]."""
        problem, apertures = self.problem, self.problem.profiles.layout.apertures
        haloes = {number: self._haloes(number) for number in numbers}
        b = np.zeros((len(numbers), *problem.profiles.log_r.shape[:2]))
        for i, chunk in enumerate(self.chunks):
            for j, found in enumerate(whole_pairs(chunk(), apertures)):
                paired = np.flatnonzero(np.bincount(found.source))  # no other source needs a shape
                for k, pairs in enumerate(whole_pairs(take(found.sky.sources, paired), apertures)):
                    self._add_projections(b, pairs, haloes, [i, j, k])
        rows = []
        for data in b:
            best, height, hessian = maximise(
                functools.partial(problem.expand, data), self.inputs, problem.axes, 1e-4
            )
            best = np.where(np.isinf(np.diag(covariance_from(hessian, problem.axes))), np.nan, best)
            rows.append([*best, 2 * (height - problem.log_likelihood(data, self.inputs))])
        return np.array(rows)

    def run(self, n: int, client: Any = None, progress: bool = True) -> Array:
        """Catalogues 0 to n − 1, in batches that share one search for pairs and fit in memory."""
        if not 2 <= n <= MAX_CATALOGUES:
            raise InputError(
                f"The number of random catalogues is 2 to {MAX_CATALOGUES:,}, not {n}."
            )
        workers = sum(client.nthreads().values()) if client else thread_count()
        most = max(_BATCH_BYTES // self.problem.profiles.log_r.nbytes, 1)
        count = min(workers * -(-n // (workers * min(most, 100))), n)
        batches = [range(n * i // count, n * (i + 1) // count) for i in range(count)]
        rows = []
        with tqdm(total=n, unit=" catalogues", disable=not progress, leave=False, delay=1) as bar:
            for batch in ordered_map(self, batches, client):
                rows.append(batch)
                bar.update(len(batch))
        return np.concatenate(rows)
