items:
- item: Han Eq. 34
  status: analogue
  section: Let the shapes choose
  what: $M(L, \sigma_v, z)$
  function: halolib.lensing.models.PowerLaw
  test: tests/lensing/test_fitting.py::test_power_law_in_several_proxies_is_recovered_without_noise
- item: Han Eq. 35
  status: analogue
  section: Let the shapes choose
  what: $M(L)$
  function: halolib.groups.masses.estimate_masses
  test: tests/groups/test_masses.py::test_han_relations_as_printed
- item: Han Eq. 36
  status: analogue
  section: Let the shapes choose
  what: $M(\sigma_v, V_N)$
  function: halolib.groups.han.han_relations
  test: tests/groups/test_masses.py::test_han_relations_as_printed
- item: Han Eq. 37
  status: analogue
  section: Let the shapes choose
  what: $M(L, V_N)$
  function: halolib.groups.han.han_relations
  test: tests/groups/test_masses.py::test_han_relations_as_printed
- item: Han Fig. 10
  status: analogue
  section: Testing the catalogue's masses
  what: The bias of the G3C masses, and its change with multiplicity
  function: halolib.lensing.models.Binned
  test:
  - tests/lensing/test_fitting.py::test_binned_masses_and_ratios
  - tests/lensing/test_fitting.py::test_a_subsample_is_fitted_with_the_others_held
- item: Han Fig. 11
  status: analogue
  section: The estimators against the mock's truth
  what: Six estimators against the truth
  function: halolib.lensing.random_catalogues.Correction.predict
  test: tests/lensing/test_fitting.py::test_a_fit_and_its_correction_predict_the_masses_of_other_lenses
- item: Han Fig. 12
  status: analogue
  section: The estimators against the mock's truth
  what: The same with pairs
  function: halolib.lensing.random_catalogues.Correction.predict
  test: tests/lensing/test_fitting.py::test_a_fit_and_its_correction_predict_the_masses_of_other_lenses
