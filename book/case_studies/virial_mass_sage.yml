chapter: virial_mass
title: The virial mass in SAGE
parameters:
  simulation: sage
