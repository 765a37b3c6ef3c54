chapter: quenching
title: Quenching in the SAGE model
summary: >-
  SAGE is a semi-analytic model, which predicts quenching from gas physics where our mocks follow
  rules. Its public box is small and holds few massive haloes, and we keep only galaxies above a
  billion solar masses.
parameters:
  simulation: sage
