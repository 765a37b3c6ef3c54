"""Random catalogues: the bias, error and TS dilution of a fit (Han 4.2).

A random catalogue keeps every observed position and redshift, so the cuts keep the same pairs and
F is shared. Only b is new: the shear comes from true masses, centres and redshifts, plus the noise
of the shapes and of structure along the line of sight. `engine.lanes` makes many b at once, and
their fits share the points of an `engine.lattice`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table

from halolib.arrays import Array, Indices
from halolib.errors import InputError
from halolib.lensing.compression import Design
from halolib.lensing.efficiency import nearness
from halolib.lensing.engine import lanes
from halolib.lensing.engine.lanes import LANES
from halolib.lensing.engine.lattice import Lattice
from halolib.lensing.engine.newton import covariance_from
from halolib.lensing.engine.pairs import Chunk, Pairs, take, whole_pairs
from halolib.lensing.engine.parallel import ordered_map, thread_count
from halolib.lensing.fitting import Fit, significance
from halolib.lensing.models import predict_masses
from halolib.lensing.nfw import nfw_shapes
from halolib.lensing.problem import Problem
from halolib.lensing.systematics import Systematics
from halolib.progress import progress_bar
from halolib.seeds import random_stream

Advance = Callable[[int], object] | None

MAX_CATALOGUES = 1_000_000
_BATCH_BYTES = 2**28
_LATTICE_BYTES = 2**28
_MOST_BLOCKS = 16
_HIGHEST_REDSHIFT = 12


@dataclass(frozen=True)
class Correction:
    """What random catalogues made from the parameters `inputs` say about a `fit`.

    Attributes
    ----------
    fit : Fit
        The fit that is corrected.
    systematics : Systematics
        The errors that the catalogues were given.
    inputs : dict
        The true parameters of every catalogue.
    samples : array
        A row of best parameters for each catalogue, NaN where one was unconstrained.
    delta_ts : array
        Each catalogue's 2 ln[L(best)/L(input)].
    """

    fit: Fit = field(repr=False)
    systematics: Systematics
    inputs: dict[str, float]
    samples: Array = field(repr=False)
    delta_ts: Array = field(repr=False)

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.inputs, np.ma.filled(values, np.inf).tolist(), strict=True))

    @property
    def unconstrained(self) -> dict[str, float]:
        """The fraction of catalogues that did not constrain each parameter."""
        return self._by_name(np.isnan(self.samples).mean(axis=0))

    @property
    def bias(self) -> dict[str, float]:
        """Δ, the input minus the mean fit, which Eq. 29 adds to a measurement."""
        mean = np.ma.masked_invalid(self.samples).mean(axis=0)
        return self._by_name(list(self.inputs.values()) - mean)

    @property
    def corrected(self) -> dict[str, float]:
        """The fit's values with the bias added, x̂ + Δ."""
        return {name: self.fit.values[name] + bias for name, bias in self.bias.items()}

    @property
    def spread(self) -> dict[str, float]:
        """The standard deviation of the fits; infinite if over 16% of them found no constraint."""
        spread = np.ma.masked_invalid(self.samples).std(axis=0, ddof=1)
        return self._by_name(np.ma.masked_where(np.isnan(self.samples).mean(axis=0) > 0.16, spread))

    @property
    def errors(self) -> dict[str, float]:
        """The `spread`, but no less than the fit's own error if the `inputs` are its values.

        Scatter about a fit that is too heavy already gives the catalogues more signal than the
        data have, and their fits then agree too well.
        """
        if self.inputs != self.fit.values:
            return self.spread
        return {name: max(self.spread[name], self.fit.errors[name]) for name in self.inputs}

    @property
    def monte_carlo_errors(self) -> dict[str, float]:
        """The error of each bias that comes from having only so many catalogues."""
        return {name: error / len(self.samples) ** 0.5 for name, error in self.spread.items()}

    @property
    def dilution(self) -> float:
        """b, the scale at which `delta_ts`/b best follows χ²: its mean per degree of freedom."""
        return float(self.delta_ts.mean() / len(self.inputs))

    @property
    def significance(self) -> float:
        """The significance of the fit's TS/b."""
        return significance(self.fit.ts / self.dilution, len(self.inputs))

    def predict(self, lenses: Table) -> Array:
        """The median log mass of each of any `lenses`, by the corrected relation.

        Parameters
        ----------
        lenses : Table
            With the proxies of the fit's model.

        Returns
        -------
        array
            log10 of the mass in Msun, in the fit's definition.
        """
        return predict_masses(self.fit.model, self.corrected, lenses)

    def table(self) -> Table:
        """A row for each parameter, with the result in the paper's form x̂ + Δ ± σ."""
        table = Table()
        table["parameter"] = list(self.inputs)
        table["value"] = [self.fit.values[name] for name in self.inputs]
        table["bias"] = list(self.bias.values())
        table["error"] = list(self.errors.values())
        table["bias_error"] = list(self.monte_carlo_errors.values())
        table["result"] = ["{value:.2f} {bias:+.2f} ± {error:.2f}".format_map(row) for row in table]
        table.meta = self.fit.table().meta | {"dilution": self.dilution, "n": len(self.samples)}
        return table

    def _repr_html_(self) -> str:
        summary = f"b = {self.dilution:.2f}, from {len(self.samples):,} random catalogues"
        return f"{self.table()._repr_html_()}<p>{summary}</p>"


@dataclass(frozen=True)
class RandomCatalogues:
    """Makes and fits random catalogues, in numbered blocks that are the same on any worker.

    `structure` is the covariance that the line of sight adds to the gradient of ln L at `inputs`.
    """

    problem: Problem
    inputs: Array
    chunks: list[Chunk]
    systematics: Systematics
    offset_scale: Array
    reduced_shear: bool
    noise_ratio: float
    structure: Array
    seed: int

    def run(self, n: int, client: Any = None, progress: bool = True) -> Array:
        """For catalogues 0 to n − 1, the best parameters and then 2 ln[L(best)/L(input)]."""
        if not 2 <= n <= MAX_CATALOGUES:
            raise InputError(
                f"The number of random catalogues is 2 to {MAX_CATALOGUES:,}, not {n}."
            )
        slopes = self.problem.slopes(self.inputs)
        fisher = self.problem.matrix.products(slopes)
        point_bytes = slopes.nbytes + 5 * slopes[0].nbytes
        kept = max(_LATTICE_BYTES // point_bytes, 1)
        lattice = Lattice(self.problem.about, self.inputs, self.problem.axes, fisher, kept)
        modes = self._structure_modes(slopes, fisher)

        # A batch shares one search for pairs, and fits in memory.
        blocks = -(-n // LANES)
        workers = sum(client.nthreads().values()) if client else thread_count()
        block_bytes = 4 * LANES * slopes[0].size
        most = np.clip(_BATCH_BYTES // (thread_count() * block_bytes), 1, _MOST_BLOCKS)
        count = min(workers * -(-blocks // (workers * most)), blocks)
        batches = np.array_split(np.arange(blocks), count)
        rows = []
        steps = blocks * len(self.chunks)
        with progress_bar("Random catalogues", total=steps, shown=progress) as bar:
            advance = None if client else bar.update  # another process cannot reach the bar
            task = functools.partial(self._batch, lattice, modes, n, advance)
            for batch, fits in zip(batches, ordered_map(task, batches, client), strict=True):
                rows.append(fits)
                if client:
                    bar.update(len(batch) * len(self.chunks))
        return np.concatenate(rows)

    def _structure_modes(self, slopes: Array, fisher: Array) -> Array:
        """Changes of b which, with normal amplitudes, give the gradient its `structure`."""
        variances, directions = np.linalg.eigh(self.structure)
        shifts = np.linalg.pinv(fisher) @ directions * np.sqrt(np.maximum(variances, 0))
        return np.tensordot(shifts.T, self.problem.matrix @ slopes, 1)

    def _batch(
        self, lattice: Lattice, modes: Array, n: int, advance: Advance, blocks: Array
    ) -> Array:
        """Make and fit the catalogues of some blocks, up to number `n`."""
        layout = self.problem.profiles.layout
        streams = [random_stream(self.seed, "random catalogues", int(block)) for block in blocks]
        rows = []
        for block, rng, b in zip(blocks, streams, self._make(streams, advance), strict=True):
            amplitudes = rng.standard_normal((LANES, len(modes)))
            at_nodes = b.transpose(0, 2, 1) @ layout.to_legendre.astype(np.float32)
            for lane in range(min(LANES, n - block * LANES)):
                data = at_nodes[:, lane].astype(float)
                if self.structure.any():
                    data += np.tensordot(amplitudes[lane], modes, 1)
                best, gain, hessian = lattice.climb(data)
                best[np.isinf(np.diag(covariance_from(hessian, self.problem.axes)))] = np.nan
                rows.append([*best, 2 * gain])
        return np.array(rows)

    def _make(self, streams: list[np.random.Generator], advance: Advance) -> Array:
        """b for a block from each stream, indexed [block, lens, Legendre polynomial, catalogue]."""
        profiles = self.problem.profiles
        apertures = profiles.layout.apertures
        haloes = [self._haloes(rng) for rng in streams]
        redshifts = np.arange(0, _HIGHEST_REDSHIFT, lanes.Z_STEP)
        add = functools.partial(
            lanes.add_catalogues,
            profile=lanes.rational(nfw_shapes),
            nearness=nearness(redshifts, apertures.cosmology).astype(np.float32),
            pool=lanes.normal_pool(),
            noise=np.float32(self.noise_ratio**0.5),
            reduced=self.reduced_shear,
            saturation=profiles.saturation,
        )
        b = np.zeros((len(streams), len(apertures.z), profiles.layout.nodes, LANES), np.float32)
        nearest = apertures.z.min() + apertures.min_dz
        for chunk in self.chunks:
            sources = chunk()
            if sources.z is not None:  # the rest are behind no lens, and would slow the search
                sources = take(sources, np.flatnonzero(sources.z > nearest))
            for pairs in whole_pairs(sources, apertures):
                source_rows, pair_rows = self._rows(pairs)
                for rng, true, total in zip(streams, haloes, b, strict=True):
                    draws = rng.integers(2**16, size=(len(source_rows.z), 3), dtype=np.uint16)
                    add(source_rows, pair_rows, true, draws=draws, b=total)
            if advance:
                advance(len(streams))
        return b

    def _haloes(self, rng: np.random.Generator) -> Array:
        """The true haloes of a block, indexed [lens, property, catalogue]."""
        profiles = self.problem.profiles
        apertures = profiles.layout.apertures
        distance = np.maximum(apertures.distance, 1e-9)[:, None]
        width = np.repeat(self.offset_scale[:, None] / distance, LANES, axis=1)
        east, north, scatter = self.systematics.halo_errors(width, rng)
        log_mass, boost, _ = self.problem.haloes(self.inputs)
        log_scale, amplitude = profiles.halo.scales(
            log_mass + scatter, apertures.z[:, None], apertures.cosmology, boost
        )
        haloes: Any = np.empty((len(distance), 4, LANES), np.float32)
        haloes[:, lanes.EAST] = east
        haloes[:, lanes.NORTH] = north
        haloes[:, lanes.SHARPNESS] = distance * np.exp(-log_scale)
        haloes[:, lanes.AMPLITUDE] = amplitude
        haloes[np.isnan(log_mass[:, 0])] = 0  # no halo
        return haloes

    def _rows(self, pairs: Pairs) -> tuple[lanes.SourceRows, lanes.PairRows]:
        """What the kernel needs of these pairs. A source with no pair needs no shape."""
        layout, sources = self.problem.profiles.layout, pairs.sky.sources
        efficiency, kappa_efficiency = pairs.efficiency()
        design = Design.of(layout, pairs, efficiency)
        start, order = lanes.by_source(pairs.source, len(sources.ra))
        paired = np.flatnonzero(np.diff(start))
        blurred = self.systematics.blurs(sources)
        exact = np.zeros(len(sources.ra))

        def single(values: Any, rows: Indices) -> Array:
            return values.astype(np.float32)[rows]

        source_rows = lanes.SourceRows(
            start=np.append(start[paired], start[-1]),
            gain=single(design.root_weight * sources.response, paired),
            z=single(sources.z if blurred else exact, paired),
            z_err=single(sources.z_err if blurred else exact, paired),
        )
        lens = pairs.repeat(np.arange(len(layout.middle), dtype=np.uint32))[order]
        east, north, turn_cos, turn_sin = lanes.ways_to_lenses(
            start, lens, pairs.sky.index.vectors, layout.apertures.vectors
        )
        pair_rows = lanes.PairRows(
            lens=lens,
            east=east,
            north=north,
            turn_cos=turn_cos,
            turn_sin=turn_sin,
            efficiency=single(efficiency, order),
            strength=single(pairs.sky.strength, lens),
            kappa_ratio=single(kappa_efficiency / np.maximum(efficiency, 1e-300), order),
            t=single(design.t, order),
            along1=single(design.along[0], order),
            along2=single(design.along[1], order),
        )
        return source_rows, pair_rows
