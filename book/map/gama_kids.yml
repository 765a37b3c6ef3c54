items:
- item: Han Fig. 3
  what: Mass against luminosity, from KiDS-1000's profiles
  function: halolib.lensing.profile_likelihood.ProfileLikelihood
  test: tests/samples/test_gama_kids.py::test_the_luminosity_relation
  status: measured
  section: Mass against luminosity and dynamical mass
- item: Han Table 1
  what: The bias of GAMA's dynamical mass, from KiDS-1000's profiles
  function: halolib.lensing.profile_likelihood.ProfileLikelihood
  test: tests/samples/test_gama_kids.py::test_lensing_mass_over_each_estimate
  status: measured
  section: A lensing test of the book's estimates
