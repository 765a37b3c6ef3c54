chapter: estimators_compared
title: The estimators compared in SAGE
parameters:
  simulation: sage
