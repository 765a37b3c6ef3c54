"""Groups with the mass proxies of Han et al., from a survey or as a mock's prediction of it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.catalogues.columns import floats
from halolib.errors import InputError
from halolib.published.units import H_POWERS, from_paper
from halolib.samples.galaxies import Sample, mock_sample

_LIGHT = "magnitudes and a survey's flux limit"
#: What each proxy is measured from.
_NEEDS = {
    "luminosity": _LIGHT,
    "multiplicity_volume": _LIGHT,
    "log_mass_luminosity": _LIGHT,
    "log_central_stellar_mass": "stellar masses, which `stellar_masses` can supply",
    "sigma_v_corrected": "the members' redshifts",
    "log_mass_dynamical": "the members' redshifts",
    "r50": "the members' positions",
    "z": "redshifts",
    "n_members": "the members",
}
_TABLE_1 = tuple(name for name in _NEEDS if name != "n_members")


def with_proxies(
    groups: Table, min_members: int = 3, proxies: Iterable[str] = _TABLE_1
) -> tuple[Table, dict[str, str]]:
    """The groups to which all of Han's relations can be fitted alike.

    Parameters
    ----------
    groups : astropy.table.Table
        Lenses, or a mock's groups.
    min_members : int
        The fewest galaxies that a group may have, if the table says.
    proxies : iterable of str
        The columns wanted. By default, all those of Han's Table 1.

    Returns
    -------
    groups : astropy.table.Table
        Those with a positive value of each proxy that is not lacking.
    lacking : dict
        The proxies that most groups lack, each with the reason.
    """
    groups = groups[~(floats(groups, "n_members", default=np.nan) < min_members)]
    keep, lacking = np.ones(len(groups), bool), {}
    for proxy in proxies:
        known = floats(groups, proxy, default=np.nan) > 0
        if known.sum() >= len(groups) / 2:
            keep &= known
        else:
            lacking[proxy] = f"needs {_NEEDS[proxy]}, or a column `{proxy}` in a table of lenses"
    if not keep.any():
        raise InputError(f"No group has {min_members} or more members and all of its proxies.")
    return groups[keep], lacking


def all_centrals(sample: Sample) -> Table:
    """Every group, with each ungrouped galaxy as a group of one (Han 5.4).

    Parameters
    ----------
    sample : Sample
        Galaxies with a ``group_id``.

    Returns
    -------
    astropy.table.Table
        As from `Sample.groups`, with new ids.
    """
    galaxies = sample.galaxies.copy(copy_data=False)
    alone = np.ma.getmaskarray(galaxies["group_id"])
    ids = 1 + np.unique(np.asarray(galaxies["group_id"]), return_inverse=True)[1]
    ids[alone] = ids.max() + 1 + np.arange(alone.sum())
    galaxies.replace_column("group_id", ids)
    return replace(sample, galaxies=galaxies).groups(min_members=1)


def mock_groups(model: str, seed: int, cosmology: FLRW, min_members: int = 3) -> Table:
    """The groups of `mock_lens_sample` without shapes, as a prediction for a real survey.

    Parameters
    ----------
    model : {"alder", "birch", "cedar"}
        The mock universe.
    seed : int
        For the light cone.
    cosmology : astropy.cosmology.FLRW
        The survey's, to whose h the mock's masses, luminosities and lengths are converted.
    min_members : int
        The fewest galaxies that a group may have. With 1, it gives `all_centrals`.

    Returns
    -------
    astropy.table.Table
        Each group's ``n_members``, ``z``, mass proxies and ``log_m200m_true``.
    """
    sample = mock_sample(model, "gama1", seed, found=True)
    groups = sample.groups(min_members) if min_members > 1 else all_centrals(sample)
    quantities = {name: name for name in H_POWERS if name in groups.colnames}
    converted = Table({"n_members": groups["n_members"]})
    for name, quantity in (quantities | {"log_m200m_true": "log_mass"}).items():
        converted[name] = from_paper(floats(groups, name), quantity, cosmology, sample.cosmology.h)
    return converted
