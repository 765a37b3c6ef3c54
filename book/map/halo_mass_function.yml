items:
  - item: VK Fig. 5
    what: The mass function of observed groups, with plain and calibrated virial masses
    function:
      - halolib.groups.mass_function.binned_mass_function
      - halolib.groups.mass_function.measure_response
    test:
      - tests/groups/test_mass_function.py::test_equation_1_by_hand
      - tests/groups/test_mass_function.py::test_fit_recovers_the_curve_and_folding_removes_the_mass_errors
errata:
  - where: VK 4.1
    what: The text first asks for four members and then for three; the figure's caption says three.
    choice: Three, set by `min_members`. That member also sets $V_{\max}$.
    test: tests/groups/test_mass_function.py::test_the_nth_brightest_member_sets_the_volume
