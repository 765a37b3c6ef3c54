chapter: groups
title: Groups at the Southern Galactic Pole
summary: >-
  The Southern Galactic Pole (SGP) field is wider and shallower than GAMA, and has stellar masses
  from WISE. It appears to be an early version of Van Kempen et al.'s sample. We find its groups
  ourselves.
parameters:
  catalogue: sgp
