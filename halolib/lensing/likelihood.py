"""The source-by-source lensing likelihood of Han et al. (2015), and what can be asked of it."""

import copy
import functools
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array, Indices
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.response import SourceArrays
from halolib.cosmology import cosmology_of
from halolib.errors import HalolibWarning, InputError
from halolib.lensing.boost import is_prediction, wants_boost
from halolib.lensing.compression import RINGS, Compressed, Layout, compress
from halolib.lensing.corrections import ScoreStructure, boosted, measure_boost
from halolib.lensing.cuts import Cuts
from halolib.lensing.engine.pairs import Sources, pair_table, prepared, source_chunks, source_count
from halolib.lensing.engine.projection import MAX_CONVERGENCE
from halolib.lensing.fitting import Fit
from halolib.lensing.inference import Likelihood, warn_if_unconstrained
from halolib.lensing.line_of_sight import warn_of_small_field
from halolib.lensing.marginal import MarginalFit, fit_marginal
from halolib.lensing.models import MassModel
from halolib.lensing.nfw import NFW
from halolib.lensing.profiles import LOG_MASS_RANGE, NodeProfiles
from halolib.lensing.random_catalogues import Correction, RandomCatalogues
from halolib.lensing.shapes import warn_if_misoriented
from halolib.lensing.source_map import SourceMap
from halolib.lensing.stray import stray_b
from halolib.lensing.systematics import Systematics


class LensingLikelihood(Likelihood):
    """The likelihood of the shapes of `sources`, given a mass for each of the `lenses` (Eq. 20).

    Making one reads every lens–source pair that passes the `cuts`, once. After that, a step of a
    fit or a chain takes no longer for having more sources.

    Parameters
    ----------
    lenses : astropy.table.Table
        With ``ra``, ``dec``, ``z``, and whatever the cuts and the models need.
    sources : astropy.table.Table or SourceStream
        From `read_sources` or `stream_sources`.
    cuts : Cuts
        Which pairs count. The default is the paper's.
    halo : NFW
        The profile and the definition of mass.
    cosmology : astropy.cosmology.FLRW, optional
        By default the one in which the lenses were measured, or else halolib's.
    reduced_shear : bool
        False is the paper's linear model.
    footprint : Footprint, optional
        The sky that the sources cover, which says how many to expect. By default the cuts'.
    randoms : astropy.table.Table, optional
        ``ra`` and ``dec`` of random places where a lens could have been, which say so too.
    boost : bool, optional
        Whether to correct for a significant excess of sources near the lenses. By default that is
        done for sources with an n(z), and for any if there are `randoms`.
    structure : bool
        Whether errors include structure along the line of sight, measured from the shapes.
    nodes : int, optional
        The number of radial nodes, in place of the one chosen for the cuts.
    client : dask.distributed.Client, optional
        A cluster on which to do the work.

    Attributes
    ----------
    boost : astropy.table.Table or None
        If members were looked for: in each ring, a typical lens's physical radius ``r`` in Mpc, the
        ``excess`` of sources, ``excess_error``, and the ``boost`` that multiplies the shapes.

    Examples
    --------
    >>> import halolib as hl
    >>> cluster = Table({"ra": [150.0], "dec": [2.0], "z": [0.3]})
    >>> sources = hl.simulate_sources(cluster, 14.8, imaging="lsst")
    >>> likelihood = hl.LensingLikelihood(cluster, sources, hl.Cuts.annulus(0.3, 2))
    >>> abs(likelihood.fit(hl.PowerLaw()).values["log_mass"] - 14.8) < 0.2
    True
    """

    compressed: Compressed
    _profiles: NodeProfiles

    def __init__(
        self,
        lenses: Table,
        sources: Sources,
        cuts: Cuts = Cuts(),  # noqa: B008
        halo: NFW = NFW(),  # noqa: B008
        cosmology: FLRW | None = None,
        reduced_shear: bool = True,
        *,
        footprint: Footprint | None = None,
        randoms: Table | None = None,
        boost: bool | None = None,
        structure: bool = True,
        nodes: int | None = None,
        client: Any = None,
    ) -> None:
        self.lenses = read_lenses(lenses, cosmology=cosmology)
        self.cosmology = cosmology or cosmology_of(self.lenses)
        self.cuts, self.halo, self.reduced_shear = cuts, halo, reduced_shear
        self.layout = Layout.of(cuts.apertures(self.lenses, self.cosmology), nodes)
        self._sources, self._client = prepared(sources), client
        self._chunks = source_chunks(self._sources, client)
        source_map = SourceMap(self.layout.apertures, source_count(self._sources))
        data = compress(self.layout, self._chunks, source_map, client=client)
        if finer := source_map.finer(data.n_pairs > 0):
            source_map = finer
            data = compress(self.layout, self._chunks, finer, client=client)
        self._profiles = self._profiles_for(data)

        # Haloes that fill their apertures are a fair template for any signal.
        outer = self.layout.radii[:, -1]
        self._template = v = self._node_values(np.minimum(12.5 + 3 * np.log10(outer / 0.7), 14.5))
        noise = np.sqrt(data.matrix.square(v) * data.noise_ratio)
        warn_if_misoriented(np.sum(v * data.b) / noise, np.sum(v * data.b_mirrored) / noise)

        self.boost, self._factors = None, np.ones(RINGS)
        if wants_boost(boost, sources, source_map.nz, randoms):
            footprint = footprint or cuts.footprint
            self.boost = measure_boost(
                self.layout, data, v, source_map, footprint, randoms, self._chunks, client
            )
            self._factors = np.array(self.boost["boost"])
        self.compressed = self._boosted(data)
        self._noise_free_values: Array | None = None
        self._structure = None
        if structure and not is_prediction(sources):
            self._structure = ScoreStructure(
                self.lenses, self.layout, data, source_map, self._factors
            )

    def __repr__(self) -> str:
        boost = f", boosted by up to {self._factors.max():.2f}" if self._factors.max() > 1 else ""
        return (
            f"<LensingLikelihood of {len(self.lenses):,} lenses, {source_count(self._sources):,} "
            f"sources and {self.n_pairs.sum():,} pairs{boost}>"
        )

    @property
    def n_pairs(self) -> Indices:
        """How many sources each lens has after the cuts."""
        return self.compressed.n_pairs

    @property
    def structure(self) -> bool:
        """Whether errors allow for structure: it was asked for, and the field is large enough."""
        return self._structure is not None and self._structure.measurable

    def pairs(self) -> Table:
        """Every pair that passes the cuts, for a look at them or a plain sum.

        Returns
        -------
        astropy.table.Table
            The rows of the ``lens`` and the ``source``, the physical separation ``r`` in Mpc,
            ``cos_2phi`` and ``sin_2phi`` of the lens's direction at the source (from east towards
            north), and the ``efficiency`` 1/Σ_crit in pc²/Msun.
        """
        return pair_table(self._sources, self.layout.apertures)

    def noise_free(self, log_masses: ArrayLike) -> "LensingLikelihood":
        """The likelihood that these sources would give, on average, if the masses were true.

        Parameters
        ----------
        log_masses : array_like
            One log mass in Msun for each lens, or one for all.

        Returns
        -------
        LensingLikelihood
            Its `ts` is the expected signal-to-noise ratio squared (Eq. 22), and its fits are
            forecasts.
        """
        other = copy.copy(self)
        other._noise_free_values = v = self._node_values(log_masses)
        other.compressed = replace(self.compressed, b=self.compressed.matrix @ v)
        return other

    def calibrate(
        self,
        fit: Fit,
        systematics: Systematics = Systematics(),  # noqa: B008
        n: int = 1000,
        seed: int = 0,
        *,
        values: dict[str, float] | None = None,
        progress: bool = True,
    ) -> Correction:
        """Measure a fit's bias, errors and TS dilution on random catalogues (Han 4.2).

        Parameters
        ----------
        fit : Fit
            A fit of this likelihood, with centred haloes and no central mass.
        systematics : Systematics
            The errors of each catalogue, beyond the noise of the shapes and of the line of sight.
        n : int
            The number of catalogues.
        seed : int
            A catalogue depends on this and its own number alone.
        values : dict, optional
            True parameters for the catalogues, in place of the fitted ones.
        progress : bool
            Whether a long run shows a progress bar.

        Returns
        -------
        Correction
        """
        problem, inputs = self._own(fit), fit.values | (values or {})
        if len(inputs) > len(fit.values):
            raise InputError(
                f"The fit's parameters are {list(fit.values)}, not {list(values or ())}."
            )
        problem.require_plain()
        start = np.array(list(inputs.values()), float)
        maker = RandomCatalogues(
            problem=problem,
            inputs=start,
            chunks=source_chunks(self._sources, self._client, shared=False),
            systematics=systematics,
            offset_scale=systematics.offset_scale(self.lenses),
            reduced_shear=self.reduced_shear,
            noise_ratio=self.compressed.noise_ratio,
            structure=self._structure_covariance(problem.slopes(start)),
            seed=seed,
        )
        rows = maker.run(n, self._client, progress)
        return Correction(fit, systematics, inputs, rows[:, :-1], rows[:, -1])

    def marginalise(
        self,
        model: MassModel,
        systematics: Systematics = Systematics(),  # noqa: B008
        seed: int = 0,
        *,
        fit_scatter: bool = False,
    ) -> MarginalFit:
        """Fit the median relation with the full likelihood of Eq. 25, which needs no correction.

        The integral over the lenses' masses is exact. Redshift errors and centre offsets enter
        through the expected shear. The errors include structure along the line of sight.

        Parameters
        ----------
        model : PowerLaw, BrokenPowerLaw or Binned
            The form of the median relation.
        systematics : Systematics
            The priors of the true masses, centres and redshifts.
        seed : int
            For the draws of overlapping lenses' masses.
        fit_scatter : bool
            Whether ``mass_scatter``, in dex, is a parameter too. That needs at least four more
            lenses than the relation has parameters.

        Returns
        -------
        MarginalFit
        """
        exact = isinstance(self._sources, SourceArrays) and self._sources.z_err is None
        data = self._over_errors if systematics.photo_z and not exact else self.compressed
        if self._noise_free_values is not None:
            data = replace(data, b=data.matrix @ self._noise_free_values)
        profiles, offsets = self._profiles_for(data), systematics.offset_scale(self.lenses)
        if offsets.any():
            profiles = profiles.offset_averaged(offsets)
        matrix = replace(data.matrix, values=data.matrix.values / np.float32(data.noise_ratio))
        problem = self._problem(model, replace(data, matrix=matrix), profiles)

        def stray(log_mass: Array) -> Array:
            if self._noise_free_values is not None:
                return np.zeros_like(data.b)
            b = stray_b(self.layout, self.halo, self._chunks, self._client, log_mass)
            return b / data.noise_ratio

        values, covariance, masses = fit_marginal(
            problem,
            data.b / data.noise_ratio,
            lambda slopes: self._structure_covariance(slopes / data.noise_ratio),
            stray,
            systematics.mass_scatter,
            fit_scatter,
            seed,
        )
        names = [*problem.names, "mass_scatter"][: len(values)]
        lenses = Table(
            np.ma.masked_invalid(masses), names=["log_mass", "log_mass_lo", "log_mass_hi"]
        )
        lenses.meta["mass_definition"] = self.halo.definition
        named = dict(zip(names, values.tolist(), strict=True))
        result = MarginalFit(model, self.halo.definition, named, covariance, lenses)
        warn_if_unconstrained(result.errors)
        return result

    @functools.cached_property
    def _over_errors(self) -> Compressed:
        """`compressed` again, with each efficiency averaged over its source's redshift error."""
        data = compress(self.layout, self._chunks, over_errors=True, client=self._client)
        return replace(self._boosted(data), noise_ratio=self.compressed.noise_ratio)

    def _boosted(self, data: Compressed) -> Compressed:
        return boosted(data, self.layout, self._factors, self._template)

    def _structure_covariance(self, slopes: Array) -> Array:
        if self._structure is not None:
            if self._structure.measurable:
                return self._structure.covariance(slopes)
            warn_of_small_field("this fit")
        return np.zeros((len(slopes), len(slopes)))

    def _profiles_for(self, data: Compressed) -> NodeProfiles:
        efficiency = data.efficiency * self.reduced_shear
        return NodeProfiles.centred(self.halo, self.layout, efficiency, data.saturation)

    def _check_fit(self, fit: Fit) -> None:
        apertures, log_mass = self.layout.apertures, np.clip(fit.log_masses, *LOG_MASS_RANGE)
        inner = apertures.inner * apertures.distance
        concentration = fit.fixed.get("concentration", self.halo.concentration)
        if "log_concentration" in fit.values:
            concentration = 10 ** fit.values["log_concentration"]
        halo = replace(self.halo, concentration=concentration)
        sigma = halo.surface_density(inner, log_mass, apertures.z, self.cosmology).value
        strong = sigma * self.compressed.efficiency > MAX_CONVERGENCE
        if not strong.any():
            return
        v = self._node_values(log_mass)
        signal = np.sum(v * (self.compressed.matrix @ v), axis=1)
        if signal[strong].sum() > 0.05 * signal.sum():  # a stray lens in thousands moves nothing
            message = (
                f"For {strong.sum()} of the lenses, the convergence at the inner cut is above "
                f"{MAX_CONVERGENCE}, where lensing is no longer weak. Raise the inner cut."
            )
            warnings.warn(message, HalolibWarning, stacklevel=4)
