chapter: stellar_mass_proxy
title: Stellar mass as a proxy in SAGE
summary: >-
  SAGE is a semi-analytic model, and one of the three that Van Kempen et al. used. In its small
  public box, stellar mass follows halo mass more loosely than in our mocks.
parameters:
  simulation: sage
