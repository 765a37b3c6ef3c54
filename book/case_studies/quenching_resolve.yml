chapter: quenching
title: Quenching in the RESOLVE survey
parameters:
  observations: resolve
  # Twice the default widths, because RESOLVE has only some 600 group members.
  stellar_fwhm: 0.3
  halo_fwhm: 0.6
