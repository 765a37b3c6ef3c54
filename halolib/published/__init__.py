"""Other people's numbers, and the one place where their h becomes ours."""

from halolib.published.binned_masses import han_binned_masses
from halolib.published.tables import published_curve, published_table
from halolib.published.units import from_paper, to_paper

__all__ = ["from_paper", "han_binned_masses", "published_curve", "published_table", "to_paper"]
