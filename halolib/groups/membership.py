"""The members of clusters at known places, or of the one cluster in a list of redshifts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import bdtrc

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.readers import read_galaxies
from halolib.catalogues.sky import separation, unit_vectors
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY, angular_diameter_distance
from halolib.errors import HalolibWarning, InputError
from halolib.groups.core import CLIP, Core, find_core, peak_redshift
from halolib.groups.members import Index, Members

#: Members are sought within this many km/s of a centre.
MAX_VELOCITY = 5000.0
#: They are sought within the first of these radii, in physical Mpc, in which they crowd towards
#: the centre, or else within the last.
APERTURES = (3.0, 1.0, 0.5)
#: They crowd if a uniform sky would put so many in the inner half of their radius this rarely.
CHANCE = 0.001
#: A dispersion above this, in km/s, is that of several systems along the line of sight.
HOTTEST = 2000.0
#: The fewest galaxies that make a cluster.
FEWEST = 3


@dataclass(frozen=True)
class Places:
    """Unit vectors and redshifts, of galaxies or of centres."""

    vectors: Array
    z: Array

    @classmethod
    def of(cls, table: Table) -> "Places":
        """Those of a table that has been read."""
        return cls(unit_vectors(floats(table, "ra"), floats(table, "dec")), floats(table, "z"))

    def velocity(self, z: Array | float, rows: Index | slice = slice(None)) -> Array:
        """The velocity of each of `rows`, in km/s, in the frame of a cluster at `z`."""
        return C_LIGHT * (self.z[rows] - z) / (1 + z)


def find_members(
    galaxies: Any,
    centres: Any = None,
    *,
    cosmology: FLRW = DEFAULT_COSMOLOGY,
    columns: dict[str, str] | None = None,
    centre_columns: dict[str, str] | None = None,
) -> Table:
    """Choose the members of clusters: galaxies within R200c and 2.8σ of each centre.

    The dispersion σ gives R200c, and both are measured again on the members until they settle.
    Where the galaxies do not crowd towards a centre they are mostly not its own, so the search
    narrows from 3 Mpc to 1, and then to 0.5. A galaxy that two clusters claim goes to the one
    that it is nearer to, in units of R200c and 2.8σ.

    Parameters
    ----------
    galaxies : path, Table or DataFrame
        Every galaxy with a redshift, as for `read_galaxies`. It needs no ``group_id``.
    centres : path, Table or DataFrame, optional
        A row for each cluster: ``ra`` and ``dec`` in degrees, ``z`` or ``cz`` good to about
        1,000 km/s, and optionally a ``group_id``. Without it, `galaxies` is the field of one
        cluster, which lies where they are densest.
    cosmology : astropy cosmology
        Turns angles into Mpc.
    columns, centre_columns : dict, optional
        Our column names to those of `galaxies`, and to those of `centres`.

    Returns
    -------
    Table
        A copy of `galaxies`. Its ``group_id`` is that of each member's centre, or else the centre's
        row counted from 1, and is masked for other galaxies. Give the whole of it to
        `measure_groups`.

    Examples
    --------
    >>> import halolib as hl
    >>> rng = np.random.default_rng(0)
    >>> field = Table(rng.normal([150, 2, 0.05], [0.05, 0.05, 0.002], (50, 3)),
    ...               names=["ra", "dec", "z"])
    >>> field.add_row([150, 2, 0.08])  # a galaxy far behind the cluster
    >>> hl.find_members(field)["group_id"][[0, -1]].tolist()
    [1, None]
    """
    galaxies = read_galaxies(galaxies, columns, need_groups=False).copy()
    places = Places.of(galaxies)
    if np.sum(places.z > 0) < FEWEST:
        raise InputError(f"A cluster needs at least {FEWEST} galaxies with a positive redshift.")
    if centres is None:
        ids, sought = np.array([1]), densest_place(places)
    else:
        ids, sought = _read_centres(centres, centre_columns)

    cluster = assign_members(places, sought, cosmology)
    found = np.bincount(cluster[cluster >= 0], minlength=len(ids)) >= FEWEST
    if not found.any():
        raise InputError(
            f"No centre has {FEWEST} galaxies near it and at its redshift. Check that both tables "
            "are in degrees and cover the same sky, and that the redshifts are spectroscopic."
        )
    if not found.all():
        message = (
            f"Centres with fewer than {FEWEST} members: {np.sum(~found):,} of {len(ids):,}, "
            f"beginning with {', '.join(map(str, ids[~found][:5]))}."
        )
        warnings.warn(message, HalolibWarning, stacklevel=2)
    if centres is None and np.mean(cluster >= 0) < 0.1:
        message = (
            f"The densest cluster holds only {np.sum(cluster >= 0):,} of the {len(cluster):,} "
            "galaxies. If this is a survey, give the centres of its clusters or find its groups."
        )
        warnings.warn(message, HalolibWarning, stacklevel=2)
    galaxies["group_id"] = MaskedColumn(ids[cluster], mask=cluster < 0)
    return galaxies


def _read_centres(source: Any, columns: dict[str, str] | None) -> tuple[NDArray, Places]:
    """The id and the place of each centre."""
    table = read_galaxies(source, columns, need_groups=False)
    if "group_id" in table.colnames:
        ids = table["group_id"]
    elif table.meta["report"]["dropped"]:
        raise InputError(
            "Some centres are repeated, or lack a position or a redshift, so their rows cannot "
            "number the clusters. Remove those, or give each centre a group_id."
        )
    else:
        ids = np.arange(len(table)) + 1
    if np.ma.is_masked(ids) or len(np.unique(ids)) < len(ids):
        raise InputError(
            "Each centre needs a group_id of its own, and not a blank or -1. Without that column, "
            "the centres are numbered from 1."
        )
    places = Places.of(table)
    if not np.all(places.z > 0):
        raise InputError(f"The centre {ids[places.z <= 0][0]} needs a redshift above 0.")
    return np.asarray(ids), places


def densest_place(galaxies: Places) -> Places:
    """Where galaxies crowd most: first on the sky, and then among those at that peak's redshift."""
    distant = np.flatnonzero(galaxies.z > 0)
    rows = distant
    for _ in range(2):
        vectors = galaxies.vectors[rows]
        neighbours = int(np.clip(len(rows) // 4, 1, 30))
        reach, nearest = KDTree(vectors).query(vectors, np.arange(neighbours) + 1)
        centre = vectors[nearest[reach[:, -1].argmin()]].mean(axis=0, keepdims=True)
        centre /= np.linalg.norm(centre)
        z = peak_redshift(
            separation(vectors, centre), galaxies.z[rows], Members(np.array([len(rows)]))
        )
        rows = distant[np.abs(galaxies.velocity(z, distant)) < MAX_VELOCITY / 2]
    return Places(centre, z)


def assign_members(galaxies: Places, centres: Places, cosmology: FLRW) -> Index:
    """The index of the centre to which each galaxy belongs, or −1."""
    distance = angular_diameter_distance(centres.z, cosmology)
    hubble = 100 * cosmology.h * cosmology.efunc(centres.z)
    rows, centre = _candidates(galaxies, centres, APERTURES[0] / distance)
    radius = distance[centre] * separation(galaxies.vectors[rows], centres.vectors[centre])
    velocity = galaxies.velocity(centres.z[centre], rows)

    remoteness = np.full(len(rows), np.inf)  # finite for members
    unsettled = np.ones(len(centres.z), bool)
    for aperture in APERTURES:
        tried = np.flatnonzero(unsettled[centre] & (radius <= aperture))
        if not len(tried):
            break
        present, counts = np.unique(centre[tried], return_counts=True)
        members = Members(counts)
        core = find_core(radius[tried], velocity[tried], members, hubble[present], least=FEWEST)
        settled = _crowded(radius[tried], core.kept, members) & (core.sigma < HOTTEST)
        settled |= aperture == APERTURES[-1]
        chosen = core.kept & settled[members.group]
        away = _remoteness(radius[tried], velocity[tried], core, members)
        remoteness[tried[chosen]] = away[chosen]
        unsettled[present[settled]] = False

    claims = np.flatnonzero(np.isfinite(remoteness))
    claims = claims[np.argsort(remoteness[claims], kind="stable")]
    claimed, best = np.unique(rows[claims], return_index=True)
    cluster = np.full(len(galaxies.z), -1)
    cluster[claimed] = centre[claims[best]]
    return cluster


def _candidates(galaxies: Places, centres: Places, angle: Array) -> tuple[Index, Index]:
    """The rows of galaxies within `angle` and `MAX_VELOCITY` of each centre, and that centre."""
    tree = KDTree(galaxies.vectors, balanced_tree=False)
    chords = 2 * np.sin(np.minimum(angle, np.pi) / 2)
    near = []
    for vector, z, chord in zip(centres.vectors, centres.z, chords, strict=True):
        rows = np.array(tree.query_ball_point(vector, chord), np.intp)
        near.append(rows[np.abs(galaxies.velocity(z, rows)) <= MAX_VELOCITY])
    return np.concatenate(near), np.repeat(np.arange(len(near)), [len(rows) for rows in near])


def _crowded(radius: Array, kept: NDArray[np.bool_], members: Members) -> NDArray[np.bool_]:
    """Whether the inner quarter of each core's area holds too many of its galaxies for chance."""
    edge = members.max(radius * kept)
    inner = members.sum(kept & (radius <= edge[members.group] / 2))
    return bdtrc(inner - 1, members.sum(kept).astype(int), 0.25) < CHANCE


def _remoteness(radius: Array, velocity: Array, core: Core, members: Members) -> Array:
    """Each galaxy's distance from its centre, in units of R200c and of 2.8σ."""
    r200 = np.fmax(core.r200, 1e-3)[members.group]  # one galaxy has no dispersion
    window = np.fmax(CLIP * core.sigma, 1.0)[members.group]
    return np.hypot(radius / r200, (velocity - core.velocity[members.group]) / window)
