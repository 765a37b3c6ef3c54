import numpy as np
import pytest

import halolib as hl
from halolib.errors import InputError
from halolib.lensing import checks

OPTIONS = {"kind": "distortion", "x_axis": "east", "shape_noise": 0.05}


def with_shapes(field, shapes):
    table = field.table.copy()
    table["e1"], table["e2"] = shapes.real, shapes.imag
    return hl.read_sources(table, **OPTIONS)


@pytest.mark.filterwarnings("ignore:The tangential signal")
@pytest.mark.parametrize("factor", [-0.5, 1.3])
def test_amplitude_is_the_factor_on_the_shear(field, factor):
    signal = field.plain.predict(field.truth)
    sources = with_shapes(field, factor * signal)
    likelihood = hl.LensingLikelihood(field.lenses, sources, reduced_shear=False)
    error = np.sum(np.abs(signal) ** 2 / field.plain.variance) ** -0.5
    assert checks.amplitude(likelihood, field.truth) == pytest.approx((factor, error), rel=1e-4)


def test_noise_free_ts_is_the_signal_less_the_mistakes(field):
    true, model = field.plain.predict(field.truth), field.plain.predict(field.truth - 0.3)
    expected = np.sum((np.abs(true) ** 2 - np.abs(true - model) ** 2) / field.plain.variance)
    ideal = field.likelihood.noise_free(field.truth)
    assert ideal.ts(field.truth - 0.3) == pytest.approx(expected, abs=0.05)


def test_turned_shapes_swap_the_tangential_and_cross_signals(field):
    before = hl.stack(field.lenses, field.sources, [0.1, 1])[0]
    after = hl.stack(field.lenses, checks.turned_shapes(field.sources), [0.1, 1])[0]
    assert after["delta_sigma_cross"] == pytest.approx(before["delta_sigma"])
    assert after["delta_sigma"] == pytest.approx(-before["delta_sigma_cross"])


def test_an_unknown_centre_is_refused(field):
    with pytest.raises(InputError, match="other centres"):
        checks.recentred(field.lenses, "xray")
