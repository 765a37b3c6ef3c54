"""The recommended mass: a small network, trained on simulations, that uses what a group has."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from astropy.table import Table

from halolib.arrays import Array
from halolib.groups.accuracy import Intervals
from halolib.groups.estimators import (
    Estimate,
    Estimator,
    Inputs,
    check_membership,
    estimator_inputs,
    shared_fields,
)
from halolib.groups.features import (
    COLUMNS,
    FEATURES,
    LOG_PIVOT,
    feature_matrix,
    network_inputs,
    weighable,
)
from halolib.groups.group_tables import read_groups
from halolib.groups.network import Network, Outputs
from halolib.published.tables import published_table


@dataclass(frozen=True, kw_only=True)
class NetworkEstimator(Estimator):
    """The mean log mass of a group's host halo, its 68% interval, and the chance of a fragment.

    Attributes
    ----------
    network
        The weights.
    limits
        The range of each feature in training. A value beyond it is moved to its end, and a feature
        that is not listed is ignored.
    stretch
        The factor by which the network's own intervals are widened at each multiplicity, so that
        they hold 68% of groups that it was not trained on.
    membership
        "found" or "true": the kind of groups that it is told to expect.
    """

    version: ClassVar[int] = 2
    inputs: ClassVar[tuple[str, ...]] = COLUMNS

    network: Network
    limits: Mapping[str, Sequence[float]]
    stretch: Intervals
    membership: str = "found"

    def __repr__(self) -> str:
        size = sum(layer.size for layer in self.network.layers)
        return f"<{self.name} estimator of M{self.definition}: {size:,} weights>"

    def inputs_of(self, groups: Table) -> Array:
        """What the first layer is given.

        Parameters
        ----------
        groups : astropy.table.Table
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            A row for each group: twice each feature, or 0; whether each is known; and whether the
            membership is true.
        """
        features = feature_matrix(estimator_inputs(read_groups(groups), self.h, self.inputs))
        return network_inputs(self.usable(features), self.membership == "true")

    def outputs(self, features: Array) -> Outputs:
        """What the network itself says of each row of a `feature_matrix`."""
        return self.network(network_inputs(self.usable(features), self.membership == "true"))

    def usable(self, features: Array) -> Array:
        """The features, kept within `limits`."""
        low, high = np.transpose([self.limits.get(name, (np.nan, np.nan)) for name in FEATURES])
        return np.clip(features, low, high)

    def evaluate(self, x: Inputs) -> Estimate:
        features = feature_matrix(x)
        out, stretch = self.outputs(features), self.stretch(x["n_members"])
        has = np.where(weighable(self.usable(features)), 1, np.nan)
        log_mass = has * (LOG_PIVOT + out.mean)
        return Estimate(log_mass, stretch * out.below, stretch * out.above, has * out.probability)

    def table(self) -> Table:
        """A row for each unit of each layer: its `bias`, and the `weights` of its inputs."""
        units = [(i + 1, unit) for i, layer in enumerate(self.network.layers) for unit in layer.T]
        return Table(
            {
                "layer": [number for number, _ in units],
                "bias": [unit[-1] for _, unit in units],
                "weights": [" ".join(map(str, unit[:-1].tolist())) for _, unit in units],
            }
        )

    def _details(self) -> dict[str, Any]:
        return {
            "features": list(FEATURES),
            "limits": {name: list(ends) for name, ends in self.limits.items()},
            "stretch": self.stretch.header(),
            "membership": self.membership,
        }

    def _repr_html_(self) -> str:
        return f"<p>The {repr(self).strip('<>')}, on {len(self.limits)} features.</p>"

    @classmethod
    def from_table(cls, table: Table) -> "NetworkEstimator":
        """The estimator that a saved table describes."""
        meta, layers, width = table.meta, [], 2 * len(FEATURES) + 1
        if meta["features"] != list(FEATURES):
            raise ValueError("its features are not ours")
        for number in np.unique(table["layer"]):
            units = table[table["layer"] == number]
            weights = np.array([text.split() for text in units["weights"]], float)
            layers.append(np.vstack([weights.T, units["bias"]]))
            if weights.shape[1] != width or not np.isfinite(layers[-1]).all():
                raise ValueError(f"layer {number} is damaged")
            width = len(units)
        if width != 4:
            raise ValueError("it is cut short")
        return cls(
            **shared_fields(meta),
            network=Network(layers),
            limits=meta["limits"],
            stretch=Intervals(**meta["stretch"]),
            membership=check_membership(meta["membership"]),
        )


def feature_limits(features: Array) -> dict[str, Sequence[float]]:
    """The range of each feature that any group has."""
    columns = zip(FEATURES, features.T, strict=True)
    return {
        name: (round(float(np.nanmin(values)), 3), round(float(np.nanmax(values)), 3))
        for name, values in columns
        if np.isfinite(values).any()
    }


def scaled_residuals(out: Outputs, value: Array) -> Array:
    """Estimate minus truth, over the reach of the interval on the truth's side."""
    residual = out.mean - value
    return residual / np.where(residual > 0, out.below, out.above)


@functools.cache
def recommended_estimator(membership: str = "found") -> NetworkEstimator:
    """The estimator behind `log_m200c`, as ``scripts/train_recommended.py`` trained it.

    Parameters
    ----------
    membership : str
        "found" for groups from a finder or a list of redshifts; "true" for a simulation's haloes.

    Returns
    -------
    NetworkEstimator
        Its `predict` weighs a table of groups, and its `table` lists the weights.
    """
    estimator = NetworkEstimator.from_table(published_table("recommended_mass"))
    return replace(estimator, membership=check_membership(membership))
