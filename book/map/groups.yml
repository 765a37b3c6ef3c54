items:
- item: Han Eq. 1
  status: measured
  section: Two first masses
  what: The G3C dynamical mass
  function: halolib.groups.properties.dynamical_mass
  test: tests/groups/test_properties.py::test_dynamical_mass_matches_gama
- item: Han Eq. 2
  status: measured
  section: Two first masses
  what: The G3C luminosity mass
  function: halolib.groups.properties.luminosity_mass
  test: tests/groups/test_properties.py::test_luminosity_mass_is_median_unbiased_against_dynamical_mass
- item: Han Eq. 30
  status: measured
  section: The light that we do not see
  what: The multiplicity volume
  function: halolib.groups.survey.Survey.number_density
  test: tests/groups/test_properties.py::test_multiplicity_volume_uses_the_density_that_gama_has
- item: Han Fig. 1
  status: measured
  section: Two first masses
  what: Masses and redshifts of the groups, with the redshifts of simulated sources
  function: halolib.groups.properties.measure_groups
  test: tests/groups/test_properties.py::test_dynamical_mass_matches_gama
- item: Han Fig. 2
  status: measured
  section: How well do we know the centre?
  what: Offset of the centre of light from the iterative centre
  function: halolib.groups.members.iterative_centre
  test:
  - tests/groups/test_properties.py::test_centres_match_gama
  - tests/groups/test_properties.py::test_gamas_centre_offsets_are_wider_than_the_papers
- item: VK Eq. 4
  status: measured
  section: One group by hand
  what: The gapper dispersion
  function: halolib.groups.members.gapper_dispersion
  test: tests/groups/test_properties.py::test_dispersion_and_radius_match_gama
- item: VK Eq. 5
  status: measured
  section: One group by hand
  what: Its correction for a central galaxy at rest
  function: halolib.groups.members.gapper_dispersion
  test: tests/groups/test_properties.py::test_single_galaxies_and_pairs
errata:
- where: Han Fig. 2
  kind: slip
  what: Its Rayleigh scale of 0.35 comes from a script that divides a physical offset by the comoving
    $R_{50}$, and fits only offsets below $R_{50}$. That recipe gives 0.34 on G3C v10. Like for like,
    the median gives 0.47, with a long tail.
  choice: The chapter measures it both ways.
  test: tests/groups/test_centre_offsets.py::test_hans_recipe_gives_the_papers_scale
- where: Han 3.5
  kind: choice
  what: The centre error $0.35/\sqrt{2} = 0.25$ is rounded to 0.2.
  choice: 0.2 stays the default, and the chapter shows the measurement.
  test: tests/groups/test_properties.py::test_gamas_centre_offsets_are_wider_than_the_papers
