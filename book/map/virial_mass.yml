items:
- item: VK Eq. 3
  status: reproduced
  section: The virial theorem
  what: The plain virial mass
  function: halolib.groups.formulae.log_virial_mass
  test: tests/groups/test_masses.py::test_above_both_limits_the_mass_is_the_plain_virial_one
- item: VK Eq. 6
  status: reproduced
  section: The correction
  what: The calibrated virial mass
  function: halolib.groups.formulae.log_virial_mass
  test: tests/groups/test_masses.py::test_calibrated_virial_masses_have_the_papers_values
- item: VK Eq. 7
  status: reproduced
  section: The correction
  what: The virial coefficient
  function: halolib.groups.formulae.virial_coefficient
  test: tests/groups/test_masses.py::test_calibrated_virial_masses_have_the_papers_values
- item: VK Eq. 8
  status: reproduced
  section: The correction
  what: Its term in the dispersion
  function: halolib.groups.formulae.virial_coefficient
  test: tests/groups/test_masses.py::test_calibrated_virial_masses_have_the_papers_values
- item: VK Eq. 9
  status: reproduced
  section: The correction
  what: Its term in the radius
  function: halolib.groups.formulae.virial_coefficient
  test: tests/groups/test_masses.py::test_calibrated_virial_masses_have_the_papers_values
- item: VK Eq. 10
  status: reproduced
  section: Exercises
  what: The radius limit at another $h$
  function: halolib.groups.schema.property_at_h
  test: tests/groups/test_masses.py::test_the_papers_examples_at_h_067
- item: VK Eq. 13
  status: reproduced
  section: Calibrating it
  what: The likelihood of the calibration
  function: halolib.groups.calibration.log_likelihood
  test: tests/groups/test_calibration.py::test_likelihood_is_gaussian_with_the_residuals_rms
- item: VK Eq. 14
  status: reproduced
  section: The correction
  what: The coefficient, written out
  function: halolib.groups.formulae.virial_coefficient
  test: tests/groups/test_masses.py::test_above_both_limits_the_mass_is_the_plain_virial_one
- item: VK Fig. 3
  status: analogue
  section: Calibrating it
  what: Plain and calibrated virial masses against the truth
  function: halolib.groups.accuracy.accuracy
  test: tests/groups/test_calibration.py::test_recalibration_on_the_mocks
- item: VK Fig. A8
  status: analogue
  section: Calibrating it
  what: The posterior of the six parameters
  function: halolib.groups.calibration.calibrate_virial
  test: tests/groups/test_calibration.py::test_injected_parameters_are_recovered
- item: VK Table 1
  status: analogue
  section: Calibrating it
  what: The parameters of the calibrated virial mass
  function: halolib.groups.estimators.van_kempen
  test: tests/groups/test_masses.py::test_calibrated_virial_masses_have_the_papers_values
errata:
- where: VK Eq. 3
  kind: slip
  what: The mass is labelled $h^{-1}\,\mathrm{M}_\odot$, although $R$ is in Mpc at $h = 0.7$. Isotropic
    orbits would give a factor of 5, not 5/3.
  choice: Solar masses, and 5/3.
  test: tests/groups/test_masses.py::test_above_both_limits_the_mass_is_the_plain_virial_one
- where: VK Eq. 3
  kind: ambiguity
  what: $R$ is not said to be physical or comoving. The two differ by $1 + z$.
  choice: Physical, and measured from the median centre.
  test: tests/groups/test_properties.py::test_r_max_is_physical_about_the_median_centre
- where: VK Eq. 14
  kind: slip
  what: It lacks the cut-offs of Eq. 8 and 9, so the coefficient would fall below 5/3 for large groups.
  choice: Eq. 8 and 9.
  test: tests/groups/test_masses.py::test_above_both_limits_the_mass_is_the_plain_virial_one
- where: VK Eq. 8–9
  kind: choice
  what: As $\sigma \to 0$ the mass is nearly flat but has no useful limit. As $R \to 0$ the coefficient,
    and the mass, diverge.
  choice: The dispersion is raised to 1 km/s and flagged. A radius under 10 kpc is flagged, and a radius
    of 0 is masked.
  test: tests/groups/test_masses.py::test_degenerate_groups_are_floored_flagged_or_masked
- where: VK after Eq. 10
  kind: slip
  what: Adding $\log(h'/h)$ to the mass has the wrong sign, since $M \propto R \propto 1/h$.
  choice: Scale $R_\mathrm{lim}$ and recompute $R$, as Eq. 10 says.
  test: tests/groups/test_masses.py::test_the_same_group_has_the_same_mass_times_h
- where: VK 3.1.2, App. A
  kind: ambiguity
  what: The five rival forms are only named, the bounds of the priors are not given, and the $\sigma$ of Eq. 13 is
    not a fitted parameter.
  choice: Our own forms and bounds, printed in the chapter. $\sigma$ is the rms of the residuals at each
    step.
  test: tests/groups/test_calibration.py::test_information_criteria_find_the_injected_form
- where: VK Eq. 7
  kind: choice
  what: The coefficient cannot fall below 5/3, so a recalibration stays biased if satellites are fast
    or redshifts noisy.
  choice: A recalibration subtracts its median residual, as a zero point. The published calibration has
    none.
  test: tests/groups/test_calibration.py::test_the_zero_point_removes_a_bias_that_the_formula_cannot
- where: VK 3.1.3, 5
  kind: slip
  what: The "mean $\sigma$" is 0.20 dex in one place and 0.23–0.25 in another.
  choice: We give both beside our own.
  test: tests/groups/test_bin_means.py::test_every_bin_counts_once_however_few_groups_it_holds
- where: VK 3.1.3
  kind: ambiguity
  what: The "mean $\Delta$" and "mean $\sigma$" are loosely defined. They appear to be unweighted means
    over every occupied bin of mass, which are smaller than the error of a typical group.
  choice: We give that recipe, with bins of 0.25 dex, beside the median and half the 16–84% range of all
    groups.
  test: tests/groups/test_bin_means.py::test_every_bin_counts_once_however_few_groups_it_holds
