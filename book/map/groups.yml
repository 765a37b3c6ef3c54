items:
- item: Han Eq. 1
  what: The G3C dynamical mass
  function: halolib.groups.properties.dynamical_mass
  test: tests/groups/test_properties.py::test_dynamical_mass_matches_gama
- item: Han Eq. 2
  what: The G3C luminosity mass
  function: halolib.groups.properties.luminosity_mass
  test: tests/groups/test_properties.py::test_luminosity_mass_is_median_unbiased_against_dynamical_mass
- item: Han Eq. 30
  what: The multiplicity volume
  function: halolib.groups.survey.Survey.number_density
  test: tests/groups/test_properties.py::test_multiplicity_volume_uses_the_density_that_gama_has
- item: Han Fig. 1
  what: Masses and redshifts of the groups, and redshifts of the sources
  function: halolib.groups.properties.measure_groups
  test: tests/groups/test_properties.py::test_luminosity_matches_gama
- item: Han Fig. 2
  what: Offset of the centre of light from the iterative centre
  function: halolib.groups.members.iterative_centre
  test: tests/groups/test_properties.py::test_centres_match_gama
- item: VK Eq. 4
  what: The gapper dispersion
  function: halolib.groups.members.gapper_dispersion
  test: tests/groups/test_properties.py::test_dispersion_and_radius_match_gama
- item: VK Eq. 5
  what: Its correction for a central galaxy at rest
  function: halolib.groups.members.gapper_dispersion
  test: tests/groups/test_properties.py::test_single_galaxies_and_pairs
errata:
- where: Han 3.5
  what: The centre error $0.35/\sqrt{2} = 0.25$ is rounded to 0.2. In G3C v10 the median offset gives
    a Rayleigh scale of 0.47, not 0.35, and the tail is long.
  choice: 0.2 stays the default, and the chapter shows the measurement.
  test: tests/groups/test_properties.py::test_gamas_centre_offsets_are_wider_than_the_papers
