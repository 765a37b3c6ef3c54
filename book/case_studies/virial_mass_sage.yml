chapter: virial_mass
title: The virial mass in SAGE
summary: >-
  SAGE is a semi-analytic model whose galaxies move with the subhaloes of an N-body simulation, so
  it tests the estimator on orbits that we did not write. Its public box is small.
parameters:
  simulation: sage
