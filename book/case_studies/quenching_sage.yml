chapter: quenching
title: Quenching in the SAGE model
parameters:
  simulation: sage
