"""Named streams of random numbers, so that no two random steps share their draws."""

import zlib

import numpy as np

from halolib.errors import InputError


def random_stream(seed: int, name: str, number: int = 0) -> np.random.Generator:
    """The generator of the step `name`, or of its `number`-th repeat, for a user's `seed`.

    Streams that differ in any of the three are independent, of each other and of
    ``default_rng(seed)``.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"A seed is a whole number, 0 or more, not {seed!r}.")
    key = (zlib.crc32(name.encode()), number)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
