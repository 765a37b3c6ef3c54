chapter: estimators_compared
title: The estimators compared in SAGE
summary: >-
  The semi-analytic model SAGE supplies the true groups. It has no magnitudes, so estimators that
  need light are tried only on the found groups of our mock.
parameters:
  simulation: sage
