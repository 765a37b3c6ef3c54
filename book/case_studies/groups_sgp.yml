chapter: groups
title: Groups at the Southern Galactic Pole
parameters:
  catalogue: sgp
