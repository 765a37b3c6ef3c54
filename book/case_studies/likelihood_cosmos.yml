chapter: likelihood
title: Weighing the COSMOS groups
summary: >-
  A real lensing measurement. The lenses are 129 X-ray groups in the COSMOS field, and the sources
  are 417,117 galaxies whose shapes Schrabback et al. (2010) measured in Hubble's images.
  The proxy `log_lx_scaled` is a group's X-ray
  luminosity over the expansion rate, $L_X/E(z)$.
parameters:
  catalogue: cosmos
