chapter: marginal_likelihood
title: The full likelihood of the COSMOS groups
parameters:
  catalogue: cosmos
  # X-ray luminosity is a tighter proxy than light. The offset is George et al.'s, rounded.
  mass_scatter: 0.25
  offset_kpc: 20
