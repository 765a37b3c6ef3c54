items:
- item: Han Fig. 3
  status: analogue
  section: Bins, as a check
  what: Mass against redshift, light, richness and stellar mass
  function: halolib.lensing.models.Binned
  test: tests/lensing/test_fitting.py::test_binned_masses_and_ratios
- item: Han Fig. 4
  status: analogue
  section: Bins, as a check
  what: Mass against dispersion and radius
  function: halolib.lensing.models.Binned
  test: tests/lensing/test_fitting.py::test_binned_masses_and_ratios
- item: Han Fig. 5
  status: measured
  section: Are the mock's groups like real ones?
  what: Luminosity against dispersion and radius
  function: halolib.groups.properties.measure_groups
  test: tests/groups/test_properties.py::test_luminosity_matches_gama
- item: Han Table 1
  status: analogue
  section: Beside the paper
  what: The eleven relations
  function:
  - halolib.groups.han.han_relations
  - halolib.lensing.models.PowerLaw
  test:
  - tests/groups/test_masses.py::test_han_relations_as_printed
  - tests/lensing/test_fitting.py::test_significances_of_hans_table_1
