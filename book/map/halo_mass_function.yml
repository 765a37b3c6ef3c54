items:
  - item: VK Fig. 5
    what: The mass function of observed groups, with plain and calibrated virial masses
    status: measured
    section: Counting them
    function: halolib.groups.mass_function.binned_mass_function
    test: tests/groups/test_mass_function.py::test_equation_1_by_hand
errata:
  - where: VK 4.1
    kind: slip
    what: The text first asks for four members and then for three; the figure's caption says three.
    choice: Three, set by `min_members`. That member also sets $V_{\max}$.
    test: tests/groups/test_mass_function.py::test_the_nth_brightest_member_sets_the_volume
