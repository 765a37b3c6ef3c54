items:
- item: Han Eq. 25
  status: reproduced
  section: What we do not know, we integrate over
  what: The likelihood, integrated over true masses, centres and redshifts
  function: halolib.lensing.likelihood.LensingLikelihood.marginalise
  test:
  - tests/lensing/test_marginal.py::test_three_overlapping_lenses_match_brute_force
  - tests/lensing/test_marginal.py::test_the_marginal_fit_has_no_bias_where_the_plain_fit_has
