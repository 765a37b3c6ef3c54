items:
- item: VK Fig. 6
  status: analogue
  section: A smooth map
  what: Quenched fractions of three simulations, by an adaptive kernel density estimate
  function: halolib.groups.quenching.quenched_fraction
  test: tests/groups/test_quenching.py::test_adaptive_density_matches_a_direct_sum
- item: VK Fig. 7
  status: measured
  section: A smooth map
  what: 'The same for observed groups: RESOLVE, in a case study, and not the SGP'
  function: halolib.groups.quenching.is_quenched
  test: tests/groups/test_quenching.py::test_upper_limits
errata:
- where: VK 4.2
  kind: ambiguity
  what: The 0.15 and 0.3 dex could be the errors in the masses, or the kernel's widths, which are twice
    those.
  choice: They are the kernel's full widths at half maximum, set by `stellar_fwhm` and `halo_fwhm`.
  test: tests/groups/test_quenching.py::test_fixed_kernel_has_the_stated_fwhm
- where: VK 4.2
  kind: choice
  what: The 0.13 dex added to stellar masses takes those from WISE to the scale of ProSpect, and suits
    no others.
  choice: It is the parameter `stellar_offset`, which is 0 by default.
  test: tests/groups/test_quenching.py::test_stellar_offset_enters_equation_11
- where: VK 4.2
  kind: ambiguity
  what: An upper limit counts as quenched if it meets the W3 detection limit, by a rule given in another
    paper.
  choice: A limit counts as quenched if it lies below the threshold. The rest count as star-forming, and
    the chapter shows the opposite choice too.
  test: tests/groups/test_quenching.py::test_upper_limits
