chapter: halo_mass_function
title: The halo mass function in the SGP field
summary: >-
  The groups that we find in the Southern Galactic Pole (SGP) field, which is where Van Kempen et
  al. measured their mass function. It has no single flux limit, so the counts are not weighted.
parameters:
  catalogue: sgp
  # G23, which GAMA observed more deeply, is left out so that one mock depth suits the rest.
  fields: [[351, 26, -35.3, -25.8], [340, 351, -30, -25.8]]
  z_max: 0.08
