items:
- item: Han Eq. 32
  status: reproduced
  section: From galaxy to halo
  what: The distribution of halo mass at a given stellar mass
  function: halolib.groups.stellar_halo.StellarHaloRelation.halo_mass_distribution
  test: tests/groups/test_stellar_halo.py::test_conversion_matches_a_count_of_mock_haloes
- item: Han Eq. 33
  status: reproduced
  section: From galaxy to halo
  what: Its mean logarithm
  function: halolib.groups.stellar_halo.StellarHaloRelation.log_halo_mass
  test: tests/groups/test_stellar_halo.py::test_conversion_matches_adaptive_quadrature
- item: Han Eq. 40
  status: reproduced
  section: From halo to galaxy
  what: A central galaxy's stellar mass
  function: halolib.groups.stellar_halo.stellar_halo_relations
  test: tests/groups/test_stellar_halo.py::test_table_2_gives_back_guo_et_al_in_their_own_units
- item: Han Fig. 7
  status: analogue
  section: Lensing by groups
  what: Halo mass against stellar mass, for groups and for all centrals
  function: halolib.groups.stellar_halo.StellarHaloRelation.log_halo_mass
  test: tests/groups/test_stellar_halo.py::test_a_common_scatter_brings_the_four_models_together
- item: Han Fig. 8
  status: analogue
  section: A volume-limited sample of centrals
  what: The redshifts of central galaxies
  function: halolib.groups.properties.measure_groups
  test: tests/groups/test_properties.py::test_single_galaxies_and_pairs
- item: Han Fig. 9
  status: analogue
  section: Other lensing surveys
  what: Other lensing measurements
  function: halolib.groups.stellar_halo.stellar_halo_relations
  test: tests/groups/test_stellar_halo.py::test_the_lensing_relations_pass_through_their_own_pivots
- item: Han Table 2
  status: reproduced
  section: From halo to galaxy
  what: Four halo occupation models
  function: halolib.groups.stellar_halo.stellar_halo_relations
  test: tests/groups/test_stellar_halo.py::test_each_model_holds_about_the_observed_number_of_massive_galaxies
errata:
- where: Han Table 2
  kind: choice
  what: Guo10 has no scatter, so Eq. 32 becomes a delta function.
  choice: We invert Eq. 40.
  test: tests/groups/test_stellar_halo.py::test_without_scatter_the_conversion_inverts_eq_40
