"""Simulated surveys whose haloes are known, and the group finder that is run on them."""

from halolib.mocks.cone import LightCone, halo_census, light_cone
from halolib.mocks.finder import find_groups
from halolib.mocks.models import MODELS, SELECTIONS, Model

__all__ = ["MODELS", "SELECTIONS", "LightCone", "Model", "find_groups", "halo_census", "light_cone"]
