chapter: stacked_profiles
title: The stacked profile of the COSMOS groups
parameters:
  catalogue: cosmos
  comoving: false
  r_min: 0.02
  r_max: 1.0
