import numpy as np
import pytest

from halolib.errors import InputError
from halolib.seeds import random_stream


def test_no_two_streams_are_alike():
    streams = [
        random_stream(seed, name, number)
        for seed in (0, 1, 2)
        for name in ("haloes", "sources")
        for number in (0, 1, 2)
    ]
    streams += [np.random.default_rng(seed) for seed in (0, 1, 2, [0, 1], [0, 2])]
    assert len({stream.random() for stream in streams}) == len(streams)
    assert random_stream(1, "haloes").random() == random_stream(1, "haloes").random()


@pytest.mark.parametrize("seed", [-1, 0.5, "one"])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(InputError, match="whole number"):
        random_stream(seed, "haloes")
