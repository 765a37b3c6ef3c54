items:
- item: VK Eq. 11
  status: reproduced
  section: A double power law
  what: Halo mass from the three largest stellar masses
  function: halolib.groups.formulae.log_top3_mass
  test: tests/groups/test_masses.py::test_top3_masses_have_the_papers_values
- item: VK Eq. 12
  status: reproduced
  section: Exercises
  what: The characteristic stellar mass at another $h$
  function: halolib.groups.schema.property_at_h
  test: tests/groups/test_masses.py::test_the_papers_examples_at_h_067
- item: VK Eq. 15
  status: reproduced
  section: A double power law
  what: Eq. 11 again
  function: halolib.groups.formulae.log_top3_mass
  test: tests/groups/test_masses.py::test_top3_masses_have_the_papers_values
- item: VK Eq. 16
  status: reproduced
  section: A double power law
  what: The likelihood of the calibration
  function: halolib.groups.calibration.log_likelihood
  test: tests/groups/test_calibration.py::test_likelihood_is_gaussian_with_the_residuals_rms
- item: VK Fig. 4
  status: analogue
  section: Other universes
  what: The relation and its residuals in three simulations
  function: halolib.groups.accuracy.accuracy
  test: tests/groups/test_calibration.py::test_recalibration_on_the_mocks
- item: VK Fig. B9
  status: analogue
  section: A double power law
  what: The posterior of the four parameters
  function: halolib.groups.calibration.calibrate_top3
  test: tests/groups/test_calibration.py::test_injected_parameters_are_recovered
- item: VK Table 2
  status: analogue
  section: A double power law
  what: The parameters of the top-three relation
  function: halolib.groups.estimators.van_kempen
  test: tests/groups/test_masses.py::test_top3_masses_have_the_papers_values
errata:
- where: VK Table 2
  kind: slip
  what: It has $\gamma = -0.601$, but Appendix B has $-0.555 \pm 0.018$. The masses differ by 0.06 dex
    at a stellar mass of $10^9$, and by under 0.02 dex above $10^{10}$.
  choice: Table 2. `van_kempen("top3_appendix")` gives the other.
  test: tests/groups/test_masses.py::test_the_appendix_gamma_is_selectable
- where: VK Eq. 11
  kind: slip
  what: $\beta$ and $\gamma$ are called the low- and high-mass slopes, but $\beta$ rules at high mass.
  choice: The formula as printed, with the names put right.
  test: tests/groups/test_masses.py::test_beta_rules_at_high_mass
- where: VK Eq. 12
  kind: choice
  what: It holds for simulated stellar masses, which scale as $h^{-1}$, as the paper says. Observed ones
    scale as $h^{-2}$, and at $h = 1$ the difference is about 0.17 dex.
  choice: Observed masses go to $h = 0.7$ by $h^{-2}$, and the halo mass comes back by $h^{-1}$. Eq. 12
    is used for simulations.
  test: tests/groups/test_masses.py::test_the_same_group_has_the_same_mass_times_h
- where: VK Fig. 4
  kind: slip
  what: The caption defines a residual that compares a stellar mass with a halo mass, and would be about
    −2 dex.
  choice: A residual is the estimated halo mass minus the true one.
  test: tests/groups/test_calibration.py::test_accuracy_of_gaussian_residuals
