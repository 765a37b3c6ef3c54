items:
- item: Han Eq. 41
  what: The stacked excess surface density
  function: halolib.lensing.stacking.stack
  test:
  - tests/lensing/test_stacking.py::test_stack_and_covariance_equal_the_plain_sums
  - tests/lensing/test_stacking.py::test_stack_equals_dsigma
  status: reproduced
  section: The estimator
- item: Han Eq. 42
  what: Its weights
  function: halolib.lensing.stacking.stack
  test: tests/lensing/test_stacking.py::test_stack_and_covariance_equal_the_plain_sums
  status: reproduced
  section: The estimator
- item: Han Eq. 43
  what: The responsivity from measured shapes
  function: halolib.lensing.shapes.responsivity
  test: tests/lensing/test_shapes.py::test_measured_responsivity_is_one_minus_the_shape_variance
  status: reproduced
  section: The estimator
- item: Han Eq. 44
  what: The covariance between rings
  function: halolib.lensing.stacking.stack
  test:
  - tests/lensing/test_stacking.py::test_stack_and_covariance_equal_the_plain_sums
  - tests/lensing/test_stacking.py::test_errors_agree_with_a_spatial_bootstrap
  status: reproduced
  section: Errors, when sources are shared
- item: Han Eq. 45
  what: The correlation of two pairs that share a source
  function: halolib.lensing.stacking.stack
  test: tests/lensing/test_stacking.py::test_stack_and_covariance_equal_the_plain_sums
  status: reproduced
  section: Errors, when sources are shared
- item: Han Fig. 15
  what: The stack of all groups, with the models stacked alike
  function: halolib.lensing.simulate.lens_sources
  test: tests/lensing/test_stacking.py::test_a_stacked_model_is_the_halos_profile
  status: analogue
  section: Stacking the model
- item: Han Fig. 16
  what: Stacks in three ranges of luminosity
  function: halolib.lensing.stacking.stack
  status: analogue
  section: Light and heavy lenses
