items:
  - item: Han 2.3
    status: analogue
    section: Finding groups without the answer
    what: Mock light cones, with found groups given the halo of their heaviest member (the paper's is that of the central)
    function: [halolib.mocks.cone.light_cone, halolib.groups.finder.find_groups]
    test:
      - tests/mocks/test_cone.py::test_first_model_resembles_gama
      - tests/samples/test_galaxies.py::test_a_found_group_has_the_halo_of_its_heaviest_member
  - item: VK Eq. 1
    status: reproduced
    section: 'Counting galaxies: the stellar mass function'
    what: Mass functions by $1/V_{\max}$, from the $n$-th brightest member for groups
    function:
      - halolib.groups.mass_function.binned_mass_function
      - halolib.groups.mass_function.group_volumes
    test: tests/groups/test_mass_function.py::test_one_over_vmax_counts_all_haloes
  - item: VK Eq. 2
    status: reproduced
    section: Counting haloes
    what: The four-parameter form of the halo mass function
    function: halolib.groups.mass_function.schechter
    test: tests/groups/test_mass_function.py::test_equation_2_integrates_to_a_gamma_function
  - item: VK Fig. 1
    status: analogue
    section: 'Counting galaxies: the stellar mass function'
    what: The mocks' stellar mass functions beside the observed ones
    function: halolib.groups.mass_function.baldry_mass_function
    test: tests/mocks/test_cone.py::test_galaxies_follow_baldry
  - item: VK Fig. 2
    status: analogue
    section: Counting haloes
    what: A mock's halo mass function beside the analytic one, with a fit
    function: halolib.groups.mass_function.fit_mass_function
    test: tests/mocks/test_cone.py::test_haloes_follow_the_input_mass_function
errata:
  - where: VK Eq. 2
    kind: ambiguity
    what: It is called a Schechter function, but has a fourth parameter, $\beta$, for the sharpness of the cut-off.
    choice: We use it as printed. With $\beta = 1$ it is Schechter's.
    test: tests/groups/test_mass_function.py::test_equation_2_integrates_to_a_gamma_function
