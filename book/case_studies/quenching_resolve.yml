chapter: quenching
title: Quenching in the RESOLVE survey
summary: >-
  RESOLVE is a survey of nearby galaxies with stellar masses, star formation rates and groups. It
  is small, so the kernel is wider than usual.
parameters:
  observations: resolve
  # Twice the default widths, because RESOLVE has only some 600 group members.
  stellar_fwhm: 0.3
  halo_fwhm: 0.6
