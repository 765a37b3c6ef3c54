"""Simulated surveys whose haloes are known."""

from halolib.mocks.cone import LightCone, halo_census, light_cone
from halolib.mocks.galaxies import central_stellar_mass
from halolib.mocks.universes import MODELS, SELECTIONS, Model

__all__ = [
    "MODELS",
    "SELECTIONS",
    "LightCone",
    "Model",
    "central_stellar_mass",
    "halo_census",
    "light_cone",
]
