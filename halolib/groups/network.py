"""A small neural network that gives a value, its 68% interval and a probability.

Each hidden layer is a weighted sum of the one before, with negative results set to zero. Each of
the four outputs is trained by a loss whose minimum is the statistic that it stands for: squared
error for the mean, the pinball loss for the 16th and 84th percentiles, and cross-entropy for the
probability. It knows nothing of astronomy.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from halolib.arrays import Array
from halolib.groups.accuracy import ONE_SIGMA

TAIL = (1 - ONE_SIGMA) / 2
_BLOCK = 2048  # rows whose layers fit in the processor's cache


@dataclass(frozen=True)
class Outputs:
    """The mean, how far the interval reaches below and above it, and the probability."""

    mean: Array
    below: Array
    above: Array
    probability: Array


@dataclass(frozen=True)
class Examples:
    """A row of `inputs` for each example, with its true `value` and its `label` from 0 to 1."""

    inputs: NDArray[np.floating]
    value: Array
    label: Array


@dataclass(frozen=True)
class Network:
    """`layers` has a matrix for each layer: a row for each input, and a last one of biases."""

    layers: Sequence[NDArray[np.floating]]

    @classmethod
    def untrained(cls, inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> "Network":
        """Random weights of the size that keeps each layer's variance."""
        shapes = itertools.pairwise([inputs, *hidden, 4])
        layers = [rng.normal(0, np.sqrt(2 / n), (n + 1, m)).astype(np.float32) for n, m in shapes]
        layers[-1] *= 0.1
        return cls(layers)

    def __call__(self, inputs: Array) -> Outputs:
        """The outputs for each row of `inputs`."""
        blocks = np.array_split(inputs, len(inputs) // _BLOCK + 1)
        return _outputs(np.concatenate([self._activities(block)[-1] for block in blocks]))

    def trained(
        self, draw: Callable[[], Examples], rounds: int, rate: float, batch: int = 256
    ) -> "Network":
        """A copy trained by Adam on the examples of `rounds` calls to `draw`.

        The step size falls from `rate` to zero along a cosine. The weights are rounded to the
        five decimals that a file keeps.
        """
        network = Network([layer.astype(np.float32) for layer in self.layers])
        means = [np.zeros_like(layer) for layer in network.layers]
        squares = [np.zeros_like(layer) for layer in network.layers]
        step = 0
        for done in range(rounds):
            examples = draw()
            for start in range(0, len(examples.value), batch):
                step += 1
                progress = (done + start / len(examples.value)) / rounds
                size = rate * (1 + np.cos(np.pi * progress)) / 2 * min(step / 20, 1)
                size = float(size * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
                gradients = network._gradients(examples, slice(start, start + batch))
                for layer, gradient, mean, square in zip(
                    network.layers, gradients, means, squares, strict=True
                ):
                    mean += 0.1 * (gradient - mean)
                    square += 0.01 * (gradient**2 + 1e-16 - square)
                    layer -= size * mean / np.sqrt(square)
        return Network([np.round(layer.astype(float), 5) for layer in network.layers])

    def _activities(self, inputs: NDArray) -> list[Array]:
        """The inputs, then the values of each layer."""
        values = [inputs]
        for layer in self.layers:
            total = values[-1] @ layer[:-1]
            total += layer[-1]
            values.append(total if layer is self.layers[-1] else np.maximum(total, 0, out=total))
        return values

    def _gradients(self, examples: Examples, rows: slice) -> list[Array]:
        """The gradient of the mean loss with respect to each layer, by the chain rule."""
        values = self._activities(examples.inputs[rows])
        out = _outputs(values[-1])
        excess = examples.value[rows] - out.mean
        # The squared error counts for more where the interval is narrow, so that easy cases are
        # learnt precisely. A bound is pushed out by each truth beyond it, and drawn in by the rest.
        slopes = [
            -1.5 * excess / (out.below + out.above + 0.05),
            2 * (TAIL - (excess < -out.below)) * expit(values[-1][:, 1]),
            2 * (TAIL - (excess > out.above)) * expit(values[-1][:, 2]),
            0.5 * (out.probability - examples.label[rows]),
        ]
        slope: NDArray = (np.column_stack(slopes) / len(excess)).astype(np.float32)
        gradients = []
        for layer, before in zip(self.layers[::-1], values[-2::-1], strict=True):
            gradients.append(np.vstack([before.T @ slope, slope.sum(axis=0)]))
            if layer is not self.layers[0]:
                slope = (slope @ layer[:-1].T) * (before > 0)
        return gradients[::-1]


def _outputs(last: Array) -> Outputs:
    """The last layer, with widths made positive and the probability put between 0 and 1."""
    mean, below, above, odds = last.T
    return Outputs(mean, np.logaddexp(0, below), np.logaddexp(0, above), expit(odds))
