import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from scipy.stats import chi2

import halolib as hl
from halolib.errors import InputError
from halolib.groups.han import han_relations
from halolib.plots.relations import binned_points, corrected_results, point_text
from halolib.published.binned_masses import PUBLISHED_BINS, han_binned_masses

COSMOLOGY = FlatLambdaCDM(67, 0.3)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("luminosity", ["13.48 − 0.08 ± 0.12", "1.08 + 0.01 ± 0.22"]),
        ("dynamical_mass", ["−0.54 − 0.22 ± 0.10", "−0.31 + 0.04 ± 0.15"]),
        ("luminosity_mass_ratio", ["−0.28 − 0.09 ± 0.09"]),
    ],
)
def test_relations_at_another_h_are_written_as_the_paper_prints_them(name, printed):
    relation = han_relations(COSMOLOGY)[name]
    assert list(corrected_results(relation.values, relation, relation).values()) == printed


def residuals(proxy, cosmology):
    """The published bins about the published power law, in units of their errors."""
    relation = next(r for r in han_relations(cosmology).values() if list(r.pivots) == [proxy])
    bins = han_binned_masses(proxy, cosmology)
    bins[proxy] = bins["mean"]
    return np.array((bins["log_m200m"] - relation.log_m200m(bins, corrected=False)) / bins["error"])


@pytest.mark.parametrize("proxy", PUBLISHED_BINS)
def test_published_bins_lie_on_the_published_power_laws_at_any_h(proxy):
    as_printed = residuals(proxy, FlatLambdaCDM(100, 0.3))
    assert np.sum(as_printed**2) < chi2(len(as_printed)).ppf(0.95)
    assert residuals(proxy, COSMOLOGY) == pytest.approx(as_printed)


def test_a_proxy_without_published_bins_is_refused():
    with pytest.raises(InputError, match="luminosity"):
        han_binned_masses("z", COSMOLOGY)


def test_a_bin_that_is_not_detected_is_a_limit_above_its_true_mass():
    ra, dec = np.mgrid[10:12:4j, 0:2:4j].reshape(2, -1)
    lenses = Table({"ra": ra, "dec": dec, "z": np.full(16, 0.2), "richness": [2, 4, 20, 40] * 4})
    sources = hl.simulate_sources(
        lenses, np.where(lenses["richness"] > 10, 14.8, 11), imaging="kids", n=100_000
    )
    likelihood = hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(0.3, 2))
    fit = likelihood.fit(hl.Binned("richness", [0, 1, 10, 100]), as_limits=True)
    light, heavy = binned_points(fit, lenses)
    assert (light["bin"], light["x"], light["lenses"], heavy["x"]) == (1, 3, 8, 30)
    assert not light["detected"] and 11 < light["limit"] < 14.3 and point_text(light)[0] == "<"
    assert heavy["detected"] and heavy["value"] == pytest.approx(14.8, abs=3 * heavy["error"])
