items:
- item: Han 4.1
  what: The six cuts
  function: halolib.lensing.cuts.Cuts
  test:
  - tests/lensing/test_likelihood.py::test_pairs_table_has_the_plain_geometry
  - tests/lensing/test_cuts.py::test_closed_circle_keeps_pairs_that_are_nearer_than_the_edge
  status: reproduced
  section: Lenses, sources and cuts
- item: Han Eq. 18
  what: The probability of one shape
  function: halolib.lensing.likelihood.LensingLikelihood.ts
  test: tests/lensing/test_likelihood.py::test_compressed_likelihood_equals_the_plain_pair_sum
  status: reproduced
  section: The likelihood
- item: Han Eq. 19
  what: The likelihood of all the shapes
  function: halolib.lensing.likelihood.LensingLikelihood.ts
  test: tests/lensing/test_likelihood.py::test_compressed_likelihood_equals_the_plain_pair_sum
  status: reproduced
  section: The likelihood
- item: Han Eq. 20
  what: Its ratio to that of no lensing
  function:
  - halolib.lensing.likelihood.LensingLikelihood.ts
  - halolib.lensing.compression.compress
  test: tests/lensing/test_likelihood.py::test_compressed_likelihood_equals_the_plain_pair_sum
  status: reproduced
  section: The likelihood
- item: Han Eq. 21
  what: The ratio as signal, mistakes and noise
  function: halolib.lensing.likelihood.LensingLikelihood.noise_free
  test: tests/lensing/test_checks.py::test_noise_free_ts_is_the_signal_less_the_mistakes
  status: reproduced
  section: What TS measures
- item: Han Eq. 22
  what: Its expected value
  function: halolib.lensing.likelihood.LensingLikelihood.noise_free
  test: tests/lensing/test_checks.py::test_noise_free_ts_is_the_signal_less_the_mistakes
  status: reproduced
  section: What TS measures
- item: Han Eq. 23
  what: The test statistic and its significance
  function:
  - halolib.lensing.likelihood.LensingLikelihood.fit
  - halolib.lensing.fitting.significance
  test:
  - tests/lensing/test_fitting.py::test_significances_of_hans_table_1
  - tests/lensing/test_cosmos.py::test_masses_match_george_et_al
  status: reproduced
  section: Fitting a relation
- item: Han Eq. 24
  what: Errors from the curvature
  function: halolib.lensing.engine.newton.covariance_from
  test: tests/lensing/test_likelihood.py::test_covariance_is_the_inverse_of_minus_the_second_derivative
  status: reproduced
  section: Fitting a relation
errata:
- where: Han Eq. 24
  what: $H$ is written as a gradient.
  choice: $H = -\nabla\nabla\ln L$.
  test: tests/lensing/test_likelihood.py::test_covariance_is_the_inverse_of_minus_the_second_derivative
  kind: slip
- where: Han 4.1
  what: The 10″ cut drops a source for every lens.
  choice: Only that pair is dropped.
  test: tests/lensing/test_cuts.py::test_a_source_too_near_one_lens_still_counts_for_the_others
  kind: choice
