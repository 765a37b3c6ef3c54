chapter: stellar_mass_proxy
title: Stellar mass as a proxy in SAGE
summary: >-
  SAGE is a semi-analytic model, and one of the three that Van Kempen et al. used. Its public box
  is small, with a few hundred groups, so it fixes the relation only loosely.
parameters:
  simulation: sage
