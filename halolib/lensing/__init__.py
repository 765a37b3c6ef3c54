"""Weak lensing: shapes, haloes, cuts, models, likelihoods and stacks."""

from halolib.lensing.checks import (
    amplitude,
    other_centres,
    random_centres,
    recentred,
    turned_shapes,
)
from halolib.lensing.contamination import source_excess
from halolib.lensing.custom_halo import CustomHalo
from halolib.lensing.cuts import Cuts
from halolib.lensing.efficiency import critical_surface_density
from halolib.lensing.field import shear_field
from halolib.lensing.fitting import Fit, load_fit, significance
from halolib.lensing.imaging import IMAGING
from halolib.lensing.likelihood import LensingLikelihood
from halolib.lensing.marginal import MarginalFit
from halolib.lensing.models import Binned, BrokenPowerLaw, PowerLaw
from halolib.lensing.nfw import NFW, SURFACE_DENSITY, nfw_shapes
from halolib.lensing.profile_likelihood import ProfileLikelihood
from halolib.lensing.random_catalogues import Correction
from halolib.lensing.shapes import distortion, in_rotated_frame, responsivity, sheared
from halolib.lensing.simulate import (
    lens_sources,
    simulate_sources,
    true_lenses,
    unlensed_sources,
)
from halolib.lensing.stacking import stack
from halolib.lensing.systematics import NO_SYSTEMATICS, Systematics
from halolib.lensing.two_halo import two_halo_excess_surface_density

__all__ = [
    "IMAGING",
    "NFW",
    "NO_SYSTEMATICS",
    "SURFACE_DENSITY",
    "Binned",
    "BrokenPowerLaw",
    "Correction",
    "CustomHalo",
    "Cuts",
    "Fit",
    "LensingLikelihood",
    "MarginalFit",
    "PowerLaw",
    "ProfileLikelihood",
    "Systematics",
    "amplitude",
    "critical_surface_density",
    "distortion",
    "in_rotated_frame",
    "lens_sources",
    "load_fit",
    "nfw_shapes",
    "other_centres",
    "random_centres",
    "recentred",
    "responsivity",
    "shear_field",
    "sheared",
    "significance",
    "simulate_sources",
    "source_excess",
    "stack",
    "true_lenses",
    "turned_shapes",
    "two_halo_excess_surface_density",
    "unlensed_sources",
]
