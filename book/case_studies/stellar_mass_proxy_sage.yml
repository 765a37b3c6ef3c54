chapter: stellar_mass_proxy
title: Stellar mass as a proxy in SAGE
parameters:
  simulation: sage
