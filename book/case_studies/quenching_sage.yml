chapter: quenching
title: Quenching in the SAGE model
summary: >-
  SAGE is a semi-analytic model, which predicts quenching from gas physics where our mocks follow
  rules. Its public box is small and holds few massive haloes.
parameters:
  simulation: sage
