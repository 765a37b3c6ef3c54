"""The likelihood as a sum over pairs in NumPy, with all that can be precomputed kept."""

import numpy as np
from iminuit import Minuit

import halolib as hl
from halolib.catalogues.sources import source_arrays
from halolib.cosmology import comoving_distance


class PlainLikelihood:
    """Han's Eq. 13–20 with linear shear, on the pairs that `likelihood` uses."""

    def __init__(self, sample: hl.samples.LensSample, likelihood: hl.LensingLikelihood) -> None:
        pairs, self.sources = likelihood.pairs(), source_arrays(sample.sources)
        self.lens, self.source, self.r, self.cos, self.sin, self.efficiency = (
            np.array(column) for column in pairs.itercols()
        )
        self.sample, self.z = sample, np.array(sample.lenses["z"])
        self.proxy = np.log10(
            np.array(sample.lenses["luminosity"]) / sample.model.pivots["luminosity"]
        )
        self.along = [-self.efficiency * self.cos, -self.efficiency * self.sin]
        self.shapes = self.sources.e1, self.sources.e2

    def _shapes(self, log_mass, r, along) -> list[np.ndarray]:
        log_scale, amplitude = hl.NFW().scales(log_mass, self.z, self.sample.cosmology)
        x = r * np.exp(-log_scale)[self.lens]
        y = 1 - x**2
        root, inside, f = np.sqrt(np.abs(y)), y > 0, np.empty_like(x)
        f[inside], f[~inside] = np.arctanh(root[inside]), np.arctan(root[~inside])
        f /= root
        excess = amplitude[self.lens] * (2 * (f + np.log(x / 2)) / x**2 + (1 - f) / y)
        rows, response = len(self.sources.ra), self.sources.response
        return [response * np.bincount(self.source, excess * a, rows) for a in along]

    def ts(self, log_mass, shapes=None) -> float:
        """2 ln(L/L₀)."""
        both = zip(shapes or self.shapes, self._shapes(log_mass, self.r, self.along), strict=True)
        return sum(np.sum(self.sources.weight * (2 * data - model) * model) for data, model in both)

    def fit(self, start, shapes=None) -> Minuit:
        """A power law in luminosity, by Minuit's quickest strategy."""
        minuit = Minuit(lambda p: -self.ts(p[0] + p[1] * self.proxy, shapes), start)
        minuit.strategy, minuit.errors = 0, [0.1, 0.2]
        return minuit.migrad()

    def random_shapes(self, log_mass, rng: np.random.Generator) -> list[np.ndarray]:
        """A random catalogue with the paper's three systematics, on a flat sky."""
        sources, cosmology, lens = self.sources, self.sample.cosmology, self.lens
        east, north = rng.normal(size=(2, len(self.z))) * hl.Systematics().offset_scale(
            self.sample.lenses
        )
        x = self.r * np.sqrt((1 + self.cos) / 2) + east[lens]
        y = self.r * np.copysign(np.sqrt(np.abs(1 - self.cos) / 2), self.sin) + north[lens]
        z = np.maximum(rng.normal(sources.z, sources.z_err), 1e-3)
        near = comoving_distance(self.z, cosmology)[lens]
        true, given = (
            1 - near / comoving_distance(s, cosmology)[self.source] for s in (z, sources.z)
        )
        square = x**2 + y**2
        size = -self.efficiency * np.maximum(true, 0) / given / square
        along = [size * (x**2 - y**2), size * 2 * x * y]
        signal = self._shapes(rng.normal(log_mass, 0.5), np.sqrt(square), along)
        return [rng.normal(component, sources.weight**-0.5) for component in signal]
