"""A profile with offset centres and a two-halo term, beside CLMM and pyccl."""

from collections.abc import Iterator

import numpy as np
from astropy.cosmology import FlatLambdaCDM

import halolib as hl
from benchmarks.timing import Row, agree, best_time, race, row
from halolib.halos import halo_bias
from halolib.lensing import two_halo_excess_surface_density

COSMOLOGY = FlatLambdaCDM(70, 0.3, Ob0=0.049)
RADII = np.geomspace(0.05, 10, 20)  # physical Mpc
CONCENTRATION, SHARE, WIDTH = 4.0, 0.3, 0.2


def ours(log_mass, z, bias, definition="200m"):
    """The centred, offset and two-halo ΔΣ, with a row for each halo."""
    halo = hl.NFW(definition, CONCENTRATION)
    log_mass, z, bias = (np.asarray(values)[..., None] for values in (log_mass, z, bias))
    centred = halo.excess_surface_density(RADII, log_mass, z, COSMOLOGY)
    offset = halo.excess_surface_density(RADII, log_mass, z, COSMOLOGY, offset_width=WIDTH)
    correlated = two_halo_excess_surface_density(RADII, z, COSMOLOGY)
    return centred.value, offset.value, bias * correlated.value


def our_total(log_mass, z, bias):
    """Their sum, as a user would ask for it. Arguments broadcast against the radii."""
    halo = hl.NFW(concentration=CONCENTRATION)
    own = halo.excess_surface_density(
        RADII, log_mass, z, COSMOLOGY, offset_width=WIDTH, offset_share=SHARE
    )
    return own.value + bias * two_halo_excess_surface_density(RADII, z, COSMOLOGY).value


def total(parts):
    centred, offset, correlated = parts
    return (1 - SHARE) * centred + SHARE * offset + correlated


def ccl_cosmology():
    import pyccl

    return pyccl.Cosmology(
        Omega_c=0.251,
        Omega_b=0.049,
        h=0.7,
        sigma8=0.81,
        n_s=0.96,
        transfer_function="eisenstein_hu",
        matter_power_spectrum="linear",
    )


def with_pyccl(definition="200m"):
    """The same as `ours` for one halo, by pyccl's Hankel transforms of Fourier profiles."""
    import pyccl

    cosmology = ccl_cosmology()
    nfw = pyccl.halos.HaloProfileNFW(
        mass_def=definition,
        concentration=pyccl.halos.ConcentrationConstant(CONCENTRATION, mass_def=definition),
        truncated=False,
        projected_analytic=True,
        cumul2d_analytic=True,
    )

    class Offset(pyccl.halos.HaloProfile):
        def _fourier(self, cosmo, k, mass, a):
            return nfw.fourier(cosmo, k, mass, a) * np.exp(-((k * WIDTH / a) ** 2) / 2)

    class Correlated(pyccl.halos.HaloProfile):
        def _fourier(self, cosmo, k, mass, a):
            power = cosmo.rho_x(1, "matter") * cosmo.linear_matter_power(k, a)
            return power * np.ones((*np.shape(mass), 1))

    shapes = nfw, Offset(mass_def=definition), Correlated(mass_def=definition)
    for shape in shapes[1:]:  # about the coarsest grid that gets each term to 1%
        shape.update_precision_fftlog(
            padding_lo_fftlog=1e-3, padding_hi_fftlog=1e3, n_per_decade=800, plaw_fourier=-1.5
        )

    def parts(log_mass, z, bias):
        a = 1 / (1 + z)
        where = cosmology, RADII / a, 10**log_mass, a
        centred, offset, correlated = (
            (shape.cumul2d(*where) - shape.projected(*where)) / (1e12 * a**2) for shape in shapes
        )
        return centred, offset, bias * correlated

    return parts


def with_clmm(definition="200m"):
    """The same by CLMM, whose offsets have one size: we sum over the Gaussian's."""
    import clmm

    cosmology = clmm.Cosmology(be_cosmo=ccl_cosmology())
    model = clmm.Modeling({"200m": "mean", "200c": "critical"}[definition], 200, "nfw")
    model.set_cosmo(cosmology)
    model.set_concentration(CONCENTRATION)
    t, weights = np.polynomial.legendre.leggauss(40)
    sizes = 2.25 * (t + 1)
    chances = 2.25 * weights * sizes * np.exp(-(sizes**2) / 2)

    def parts(log_mass, z, bias):
        model.set_mass(10**log_mass)
        centred = model.eval_excess_surface_density(RADII, z)
        each = [model.eval_excess_surface_density(RADII, z, r_mis=WIDTH * size) for size in sizes]
        correlated = model.eval_excess_surface_density_2h(RADII, z, halobias=bias)
        return centred / 1e12, chances @ each / 1e12, correlated / 1e12

    return parts


def measure() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    log_mass, z = rng.uniform(13, 15, 300), rng.uniform(0.05, 0.5, 300)
    bias = halo_bias(log_mass, 0.25, COSMOLOGY, "200m")
    one = float(log_mass[0]), float(z[0]), float(bias[0])
    ccl, clmm = with_pyccl(), with_clmm()
    (alone, expected), (together, _), quicker = race(
        lambda: our_total(*one),
        lambda: our_total(log_mass[:, None], z[:, None], bias[:, None]),
        lambda: total(ccl(*one)),
    )
    peers = quicker, best_time(lambda: total(clmm(*one)), once=0)
    for name, (theirs, profile) in zip(("pyccl", "CLMM"), peers, strict=True):
        check = agree(np.abs(profile / expected - 1).max(), 0.01, "ΔΣ within {:.1%}")
        work = "a profile with offsets and a two-halo term"
        yield row(f"{work}, alone", name, alone, theirs, check)
        yield row(f"{work}, among 300 lenses", name, together / len(z), theirs, check)


if __name__ == "__main__":
    for result in measure():
        print(result)
