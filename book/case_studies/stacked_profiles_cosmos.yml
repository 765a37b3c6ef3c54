chapter: stacked_profiles
title: The stacked profile of the COSMOS groups
summary: >-
  The real shear of 129 X-ray groups in the COSMOS field, from Hubble's images, stacked about
  their central galaxies and about their X-ray centres.
parameters:
  catalogue: cosmos
  comoving: false
  r_min: 0.02
  r_max: 1.0
