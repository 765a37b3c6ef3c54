items:
- item: VK Eq. 11
  what: Halo mass from the three largest stellar masses
  function: halolib.groups.formulae.log_top3_mass
  test: tests/groups/test_masses.py::test_top3_masses_have_the_papers_values
- item: VK Eq. 12
  what: The characteristic stellar mass at another $h$
  function: halolib.groups.schema.property_at_h
  test: tests/groups/test_masses.py::test_the_papers_examples_at_h_067
- item: VK Eq. 15
  what: Eq. 11 again
  function: halolib.groups.formulae.log_top3_mass
  test: tests/groups/test_masses.py::test_top3_masses_have_the_papers_values
- item: VK Eq. 16
  what: The likelihood of the calibration
  function: halolib.groups.calibration.log_likelihood
  test: tests/groups/test_calibration.py::test_likelihood_is_gaussian_with_the_residuals_rms
- item: VK Fig. 4
  what: The relation and its residuals in three simulations
  function: halolib.groups.accuracy.accuracy
  test: tests/groups/test_calibration.py::test_recalibration_on_the_mocks
- item: VK Fig. B9
  what: The posterior of the four parameters
  function: halolib.groups.calibration.calibrate_top3
  test: tests/groups/test_calibration.py::test_injected_parameters_are_recovered
- item: VK Table 2
  what: The parameters of the top-three relation
  function: halolib.groups.estimators.van_kempen
  test: tests/groups/test_masses.py::test_top3_masses_have_the_papers_values
errata:
- where: VK Table 2
  what: It has $\gamma = -0.601$, but Appendix B has $-0.555 \pm 0.018$. The masses differ by 0.06 dex
    at a stellar mass of $10^9$, and by under 0.02 dex above $10^{10}$.
  choice: Table 2. `van_kempen("top3_appendix")` gives the other.
  test: tests/groups/test_masses.py::test_the_appendix_gamma_is_selectable
- where: VK Eq. 11
  what: $\beta$ and $\gamma$ are called the low- and high-mass slopes, but $\beta$ rules at high mass.
  choice: The formula as printed, with the names put right.
  test: tests/groups/test_masses.py::test_beta_rules_at_high_mass
- where: VK Eq. 12
  what: It holds for simulated stellar masses, which scale as $h^{-1}$, and not for observed ones, which
    scale as $h^{-2}$. At $h = 1$ the difference is about 0.16 dex.
  choice: Observed masses go to $h = 0.7$ by $h^{-2}$, and the halo mass comes back by $h^{-1}$. Eq. 12
    is used for simulations.
  test: tests/groups/test_masses.py::test_the_same_group_has_the_same_mass_times_h
