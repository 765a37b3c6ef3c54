items:
- item: Han Eq. 31
  status: reproduced
  section: What a shallower survey finds
  what: The selection of a shallower survey
  function: halolib.groups.survey.Survey.number_density
  test: tests/groups/test_selection.py::test_eq_31_predicts_the_members_that_a_shallower_survey_sees
- item: Han Fig. 6
  status: analogue
  section: One ratio for each bin
  what: The mass-to-light ratio under two selections
  function:
  - halolib.lensing.models.Binned
  - halolib.lensing.models.BrokenPowerLaw
  test:
  - tests/lensing/test_fitting.py::test_binned_masses_and_ratios
  - tests/lensing/test_fitting.py::test_broken_power_law
errata:
- where: Han 7
  kind: slip
  what: The selection is written as $V_N \le V_N^\mathrm{lim}$.
  choice: It is $\ge$, as in section 5.3.
  test: tests/groups/test_selection.py::test_eq_31_predicts_the_members_that_a_shallower_survey_sees
- where: Han Eq. 31
  kind: ambiguity
  what: The 2dFGRS-like sample is said to take in some GAMA pairs, which a threshold of two expected members
    would forbid.
  choice: A group is kept if more than one member is expected, as set by `member_threshold`.
  test: tests/groups/test_selection.py::test_pairs_pass_a_shallower_selection_only_with_a_threshold_below_two
