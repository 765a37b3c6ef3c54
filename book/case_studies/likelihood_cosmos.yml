chapter: likelihood
title: Weighing the COSMOS groups
parameters:
  catalogue: cosmos
