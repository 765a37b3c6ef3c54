chapter: marginal_likelihood
title: The marginal likelihood of the COSMOS groups
summary: >-
  Hubble's shapes behind 129 X-ray groups in the COSMOS field are deep enough to weigh the largest
  groups singly, and to try for the scatter, the concentration and the central galaxy's stars.
  The proxy `log_lx_scaled` is a group's X-ray luminosity over the expansion rate, $L_X/E(z)$, and
  its pivot is $10^{42.6}$ erg/s.
parameters:
  catalogue: cosmos
  # X-ray luminosity is a tighter proxy than light.
  mass_scatter: 0.25
